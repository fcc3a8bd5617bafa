package engine

import (
	"encoding/json"
	"fmt"
	"syscall"

	"goyolox/allreduce"
	"goyolox/internal/stop"
)

// haltError is a reason to stop that all ranks know of. The state is whole, and the group still works.
type haltError struct{ error }

func (e haltError) Unwrap() error { return e.error }

// agreeToHalt tells all ranks whether any has a reason to stop. If one has, they all return a haltError.
func agreeToHalt(group allreduce.Group, own error) error {
	type reason struct {
		Signal  syscall.Signal
		Message string
	}
	var mine reason
	if request, ok := stop.As(own); ok {
		mine.Signal = request.Signal
	} else if own != nil {
		mine.Message = own.Error()
	}
	reasons, err := exchange(group, mine)
	if err != nil {
		return err
	}
	if mine.Message != "" {
		return haltError{own}
	}
	var halt error
	for rank, r := range reasons {
		if r.Message != "" {
			return haltError{fmt.Errorf("rank %d: %s", rank, r.Message)}
		}
		if r.Signal != 0 && halt == nil {
			halt = haltError{stop.Request{Signal: r.Signal}}
		}
	}
	return halt
}

// exchange returns every rank's value, by rank.
func exchange[T any](group allreduce.Group, own T) ([]T, error) {
	message, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	messages, err := group.AllGather(message)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(messages))
	for rank, message := range messages {
		if err := json.Unmarshal(message, &values[rank]); err != nil {
			return nil, fmt.Errorf("read rank %d's message: %w", rank, err)
		}
	}
	return values, nil
}
