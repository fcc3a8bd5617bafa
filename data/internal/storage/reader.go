package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

const (
	firstPause = 50 * time.Millisecond
	longPause  = 4 * time.Second
	// cheapSkip is about what arrives in the time that a new request takes.
	cheapSkip = 4 << 20
)

var errStalled = errors.New("the server stopped sending")

// Reader streams a range of an object. Its errors name the object.
type Reader struct {
	ctx     context.Context
	object  *Object
	at, end int64

	body    io.ReadCloser // nil between connections
	hangUp  context.CancelCauseFunc
	request context.Context
}

// Open reads length bytes from offset, or fewer at the object's end. The caller must Close the reader.
func (o *Object) Open(ctx context.Context, offset, length int64) *Reader {
	return &Reader{ctx: ctx, object: o, at: offset, end: offset + length}
}

// Offset is the place in the object of the next byte.
func (r *Reader) Offset() int64 { return r.at }

func (r *Reader) finished() bool {
	if version := r.object.version.Load(); version != nil {
		r.end = min(r.end, version.Size)
	}
	return r.at >= r.end
}

// Read tries until it has some bytes, or the store's patience is over.
func (r *Reader) Read(p []byte) (int, error) {
	store := r.object.store
	var since time.Time
	for pause := firstPause; len(p) > 0; pause = min(2*pause, longPause) {
		n, err := r.readOnce(p)
		if n > 0 || r.finished() {
			r.at += int64(n)
			store.bytesRead.Add(int64(n))
			if n == 0 {
				return 0, io.EOF
			}
			return n, nil
		}
		if since.IsZero() {
			since = time.Now()
		}
		if err = r.giveUp(err, time.Since(since)); err != nil {
			return 0, err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-r.ctx.Done():
		}
	}
	return 0, nil
}

// giveUp returns the error to end on, or nil to try again.
func (r *Reader) giveUp(cause error, waited time.Duration) error {
	o, store := r.object, r.object.store
	patience := store.patience
	if !store.answered.Load() {
		patience = min(patience, firstPatience)
	}
	// A store that is starting up may deny, for a moment, an object that it served before.
	absent := o.version.Load() == nil && (errors.Is(cause, ErrNotFound) || errors.Is(cause, ErrDenied))
	switch {
	case r.ctx.Err() != nil:
		return r.ctx.Err()
	case absent || errors.As(cause, new(final)):
		return fmt.Errorf("%s: %w", o.Name, cause)
	case waited >= patience:
		// The cause is not wrapped, since callers would take an unexpected EOF for a short object.
		return fmt.Errorf("%s: %s; gave up after trying for %v", o.Name, cause.Error(), patience)
	}
	if now, last := time.Now().Unix(), store.warnedAt.Load(); store.answered.Load() && now-last >= 10 && store.warnedAt.CompareAndSwap(last, now) {
		store.log.Warn(fmt.Sprintf("Reading %s failed at byte %d: %v. Trying again for up to %v.", o.Name, r.at, cause, patience))
	}
	return nil
}

func (r *Reader) readOnce(p []byte) (n int, err error) {
	if r.body == nil && !r.finished() {
		if err := r.connect(); err != nil {
			return 0, err
		}
	}
	if r.finished() {
		return 0, nil
	}
	err = r.watched(func() error {
		n, err = io.ReadAtLeast(r.body, p[:min(int64(len(p)), r.end-r.at)], 1)
		return err
	})
	if err != nil {
		_ = r.Close()
	}
	return n, err
}

// watched hangs up on a request that makes no progress, as happens when a host dies without closing its connections.
func (r *Reader) watched(step func() error) error {
	hangUp := r.hangUp
	defer time.AfterFunc(r.object.store.patience/3, func() { hangUp(errStalled) }).Stop()
	err := step()
	if err != nil && errors.Is(context.Cause(r.request), errStalled) {
		return errStalled
	}
	return err
}

func (r *Reader) connect() error {
	o := r.object
	if err := r.ctx.Err(); err != nil {
		return err
	}
	select {
	case o.store.slots <- struct{}{}:
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
	r.request, r.hangUp = context.WithCancelCause(r.ctx)
	var version Version
	err := r.watched(func() (err error) {
		r.body, version, err = o.get(r.request, r.at, r.end-r.at)
		return err
	})
	if err == nil {
		o.store.answered.Store(true)
		if !o.version.CompareAndSwap(nil, &version) && *o.version.Load() != version {
			err = final{ErrChanged}
		}
	}
	if err != nil {
		_ = r.Close()
	}
	return err
}

// Seek only skips forwards from the current place, which is all that archive/tar asks.
func (r *Reader) Seek(distance int64, whence int) (int64, error) {
	if whence != io.SeekCurrent || distance < 0 {
		return 0, errors.ErrUnsupported
	}
	if distance == 0 || r.object.remote && distance <= cheapSkip {
		_, err := io.Copy(io.Discard, io.LimitReader(r, distance))
		return r.at, err
	}
	_ = r.Close()
	if !r.finished() {
		r.at += min(distance, r.end-r.at)
	}
	return r.at, nil
}

// Close gives the connection back.
func (r *Reader) Close() error {
	if r.body != nil {
		_ = r.body.Close()
	}
	if r.hangUp != nil {
		r.hangUp(nil)
		<-r.object.store.slots
	}
	r.body, r.hangUp = nil, nil
	return nil
}
