package engine

import (
	"cmp"
	"context"
	"time"

	"goyolox/allreduce"
	"goyolox/augment"
	"goyolox/internal/device"
	"goyolox/internal/schedule"
	"goyolox/internal/step"
)

// A step's notes are summed over ranks. Each rank has its own place for its wait, so the sum holds them all.
const (
	noteSave = iota
	noteBadImages
	noteDataWaits
)

// feed moves batches from the loader to the device, and times them.
type feed struct {
	group    allreduce.Group
	schedule schedule.Schedule
	buffers  device.Owner
	loader   *augment.Loader
	runner   *step.Runner
	ring     *step.HostReducer // nil for one rank, or when the device has its own reducer
	reducer  device.Reducer    // the ring or the device's own
	depth    int

	halt    error  // why this rank wants the run to stop; from then on it vetoes every step
	pending []Step // Batch is nil where this rank vetoed
	notes   []float32
	clock   time.Time
	waited  time.Duration // of the reducer's total, what steps have reported
}

type outcome struct {
	Step
	counters          device.Counters
	vetoed, wantsSave bool
	badImages         int
}

func (f *feed) hasRoom() bool { return f.runner.Pending() < f.depth }

func (f *feed) restartClock() { f.clock = time.Now() }

func (f *feed) haltFor(reason error) { f.halt = cmp.Or(f.halt, reason) }

// input is all of a step but its batch.
func (f *feed) input(index int) step.Input {
	return step.Input{Size: f.schedule.Size(index), Rate: f.schedule.Rate(index), L1: index >= f.schedule.PlainFrom(), Notes: f.notes}
}

// submit queues the step with that index, from 0.
func (f *feed) submit(ctx context.Context, index int, wantsSave bool) error {
	in := f.input(index)
	s := Step{Number: index + 1, Rate: in.Rate, Size: in.Size}
	start := time.Now()
	if f.haltFor(context.Cause(ctx)); f.halt == nil {
		var err error
		if s.Batch, err = f.nextBatch(ctx); err != nil {
			f.haltFor(cmp.Or(context.Cause(ctx), err))
		}
	}
	if in.Veto = f.halt != nil; !in.Veto {
		in.Pixels, in.Boxes = s.Batch.Pixels, s.Batch.Boxes
	}
	s.DataWait = time.Since(start)

	clear(f.notes)
	if wantsSave {
		f.notes[noteSave] = 1
	}
	f.notes[noteBadImages] = float32(len(f.loader.Stats().BadImages))
	f.notes[noteDataWaits+f.group.Rank()] = float32(s.DataWait.Seconds())

	if err := f.runner.Submit(in); err != nil {
		return err
	}
	if f.reducer != nil { // with NCCL, this is the wait of an earlier step
		s.CommunicationWait = f.reducer.Waited() - f.waited
		f.waited += s.CommunicationWait
	}
	f.pending = append(f.pending, s)
	return nil
}

// nextBatch waits for the loader, but not past the loss of another rank.
func (f *feed) nextBatch(ctx context.Context) (*augment.Batch, error) {
	ctx, cancel := untilFailure(ctx, f.group)
	defer cancel()
	return f.loader.Next(ctx)
}

func untilFailure(ctx context.Context, group allreduce.Group) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-group.Failed():
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// collect waits for the oldest step. The caller releases its batch.
func (f *feed) collect() (outcome, error) {
	result, err := f.runner.Collect()
	if err != nil {
		return outcome{}, err
	}
	s := f.pending[0]
	f.pending = append(f.pending[:0], f.pending[1:]...)
	now := time.Now()
	s.Losses, s.Time, f.clock = result.Losses, now.Sub(f.clock), now
	s.Loaded = f.loader.Stats().Samples
	for rank, seconds := range result.Notes[noteDataWaits:] {
		if wait := time.Duration(float64(seconds) * float64(time.Second)); wait > s.SlowestDataWait {
			s.SlowestDataWait, s.SlowestRank = wait, rank
		}
	}
	return outcome{
		Step: s, counters: result.Counters, vetoed: result.Vetoed,
		wantsSave: result.Notes[noteSave] > 0, badImages: int(result.Notes[noteBadImages]),
	}, nil
}

// lend stops the loader, and gives use an input like that of the step with that index.
func (f *feed) lend(ctx context.Context, index int, use func(*step.Runner, step.Input) error) error {
	batch, err := f.nextBatch(ctx)
	if err != nil {
		return err
	}
	f.loader.Close()
	in := f.input(index)
	in.Pixels, in.Boxes = batch.Pixels, batch.Boxes
	return use(f.runner, in)
}

func (f *feed) close() (err error) {
	if f.loader != nil {
		f.loader.Close()
	}
	if f.ring != nil {
		err = f.ring.Close()
	}
	if f.runner != nil {
		err = cmp.Or(err, f.runner.Close())
	}
	if err != nil {
		return err // the device may still be reading the buffers
	}
	return f.buffers.Close()
}
