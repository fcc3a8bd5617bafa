// Package storage reads ranges of objects on disk, HTTP servers, S3 and AIStore.
// A read that breaks continues where it stopped, and an object that changes meanwhile is an error.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"goyolox/internal/urls"
	"goyolox/internal/usage"
)

const (
	// Connections bounds the reads in flight.
	Connections = 32

	patienceVariable = "GOYOLOX_STORAGE_TIMEOUT"
	defaultPatience  = time.Minute
	// firstPatience is for a store that has never answered, where the likely cause is a wrong address.
	firstPatience = 3 * time.Second
)

// Errors that reads may wrap.
var (
	ErrNotFound = errors.New("not found")
	ErrDenied   = errors.New("access denied")
	ErrChanged  = errors.New("it changed while it was in use")
)

// Version tells one content of an object from another.
type Version struct {
	Size int64
	Tag  string // empty if the server gives nothing to go by
}

// getter starts to read length bytes from offset, or fewer at the object's end. The body may run on past them.
type getter func(ctx context.Context, offset, length int64) (io.ReadCloser, Version, error)

// final marks an error that trying again will not cure.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Store is a pool of connections. It is safe for concurrent use.
type Store struct {
	log      *slog.Logger
	patience time.Duration // how long a read may go without progress
	client   *http.Client
	slots    chan struct{}
	s3       func() (*s3Store, error)

	answered  atomic.Bool
	bytesRead atomic.Int64
	warnedAt  atomic.Int64 // Unix seconds
	noRanges  sync.Once
}

// New returns a store set up from the environment. It connects to nothing yet.
func New(log *slog.Logger) (*Store, error) {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	s := &Store{log: log, patience: defaultPatience, slots: make(chan struct{}, Connections)}
	if text := os.Getenv(patienceVariable); text != "" {
		var err error
		if s.patience, err = time.ParseDuration(text); err != nil || s.patience <= 0 {
			return nil, usage.Errorf("%s is %q; give a duration such as 5m", patienceVariable, text)
		}
	}
	s.client = newClient()
	s.s3 = sync.OnceValues(func() (*s3Store, error) { return newS3(s.client.Transport) })
	return s, nil
}

// BytesRead counts what all reads have returned so far.
func (s *Store) BytesRead() int64 { return s.bytesRead.Load() }

// Object is a file or a stored object. It holds on to the first version that it sees.
type Object struct {
	// Name is the location, less any password or query.
	Name string

	store   *Store
	get     getter
	remote  bool
	version atomic.Pointer[Version]
}

// Object returns a handle on a path or a URL, without touching it.
func (s *Store) Object(location string) (o *Object, err error) {
	o = &Object{Name: urls.Redact(location), store: s, remote: urls.Is(location)}
	if !o.remote {
		o.get = fileGetter(location)
		return o, nil
	}
	switch scheme, rest, _ := strings.Cut(location, "://"); strings.ToLower(scheme) {
	case "http", "https":
		o.get, err = s.webGetter(location)
	case "s3":
		o.get, err = s.s3Getter(rest)
	case "ais":
		o.get, err = s.aisGetter(rest)
	default:
		err = errors.New("give a path, or a URL that starts with http://, https://, s3:// or ais://")
	}
	if err != nil {
		return nil, usage.Errorf("%s: %w", o.Name, err)
	}
	return o, nil
}

// Stat returns the object's version.
func (o *Object) Stat(ctx context.Context) (Version, error) {
	if o.version.Load() == nil {
		r := o.Open(ctx, 0, 1)
		defer r.Close()
		if _, err := io.Copy(io.Discard, r); err != nil {
			return Version{}, err
		}
	}
	return *o.version.Load(), nil
}

// ReadAt returns exactly length bytes from offset.
func (o *Object) ReadAt(ctx context.Context, offset, length int64) ([]byte, error) {
	r := o.Open(ctx, offset, length)
	defer r.Close()
	content := make([]byte, length)
	_, err := io.ReadFull(r, content)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%s: it ends before byte %d", o.Name, offset+length)
	}
	return content, err
}

func fileGetter(path string) getter {
	return func(_ context.Context, offset, _ int64) (io.ReadCloser, Version, error) {
		// Opening a pipe would block.
		if stat, err := os.Stat(path); err == nil && !stat.Mode().IsRegular() {
			return nil, Version{}, final{errors.New("not a regular file")}
		}
		f, err := os.Open(path)
		switch {
		case errors.Is(err, os.ErrNotExist):
			return nil, Version{}, ErrNotFound
		case errors.Is(err, os.ErrPermission):
			return nil, Version{}, ErrDenied
		case err != nil:
			return nil, Version{}, errors.Unwrap(err)
		}
		stat, err := f.Stat()
		if err == nil {
			_, err = f.Seek(offset, io.SeekStart)
		}
		if err != nil {
			_ = f.Close()
			return nil, Version{}, err
		}
		return f, Version{Size: stat.Size(), Tag: fmt.Sprint(stat.ModTime().UnixNano())}, nil
	}
}
