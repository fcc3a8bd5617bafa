package device

import (
	"errors"
	"unsafe"
)

// SizeOf is the size of a T in device memory. T has only 4-byte fields, or is a plain number.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// View returns the bytes as values, without copying.
func View[T any](bytes []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/SizeOf[T]())
}

// AsBytes returns the values as bytes, without copying.
func AsBytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*SizeOf[T]())
}

// Write copies values from ordinary memory and waits. It is for setting up, not for a step.
func Write[T any](d Device, q Queue, dst Ptr, values []T) error {
	return staged(d, AsBytes(values), func(stage, part []byte, offset int) error {
		copy(stage, part)
		if err := q.Upload(dst.Add(offset), stage); err != nil {
			return err
		}
		return q.Sync()
	})
}

// Read waits for the queue and copies count values to ordinary memory. It is not for a step.
func Read[T any](d Device, q Queue, src Ptr, count int) ([]T, error) {
	values := make([]T, count)
	return values, staged(d, AsBytes(values), func(stage, part []byte, offset int) error {
		if err := q.Download(stage, src.Add(offset)); err != nil {
			return err
		}
		err := q.Sync()
		copy(part, stage)
		return err
	})
}

// staged moves bytes in parts through a bounded piece of AllocHost memory.
func staged(d Device, bytes []byte, move func(stage, part []byte, offset int) error) (err error) {
	const limit = 8 << 20
	if len(bytes) == 0 {
		return nil
	}
	stage, err := d.AllocHost(min(len(bytes), limit))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.FreeHost(stage)) }()
	for offset := 0; offset < len(bytes); offset += limit {
		part := bytes[offset:min(len(bytes), offset+limit)]
		if err := move(stage[:len(part)], part, offset); err != nil {
			return err
		}
	}
	return nil
}
