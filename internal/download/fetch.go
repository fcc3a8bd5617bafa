package download

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"goyolox/internal/usage"
)

const attempts = 3

// These are variables for the sake of tests.
var (
	retryDelay = time.Second
	stallLimit = 30 * time.Second
)

func fetch(ctx context.Context, source *url.URL, progress io.Writer) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		content, err := get(ctx, source, progress)
		if urlErr := new(url.Error); errors.As(err, &urlErr) {
			err = urlErr.Err // without the full address
		}
		switch {
		case err == nil:
			return content, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case usage.Is(err) || attempt == attempts:
			return nil, fmt.Errorf("cannot download %s: %w; fetch it another way and give its path to -c", shown(source), err)
		}
		fmt.Fprintf(progress, "The download failed (%v). Trying again.\n", err)
		if err := sleep(ctx, time.Duration(attempt)*retryDelay); err != nil {
			return nil, err
		}
	}
}

// get returns a usage error where asking again would not help.
func get(ctx context.Context, source *url.URL, progress io.Writer) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("the server sent nothing for %v", stallLimit)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return nil, usage.Mark(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		err := fmt.Errorf("the server answered %s", response.Status)
		if code < http.StatusInternalServerError && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests {
			return nil, usage.Mark(err)
		}
		return nil, err
	}

	file, isFile := progress.(*os.File)
	showBar := isFile && term.IsTerminal(int(file.Fd()))
	if showBar {
		defer fmt.Fprint(progress, clearLine)
	}
	var content bytes.Buffer
	var drawn time.Time
	for start := time.Now(); ; watchdog.Reset(stallLimit) {
		if _, err := io.CopyN(&content, response.Body, 16<<10); errors.Is(err, io.EOF) {
			return content.Bytes(), nil
		} else if err != nil {
			return nil, err
		}
		if showBar && time.Since(drawn) > 100*time.Millisecond {
			fmt.Fprint(progress, clearLine, bar(int64(content.Len()), response.ContentLength, time.Since(start)))
			drawn = time.Now()
		}
	}
}

const clearLine = "\r\x1b[K"

// bar draws progress in bytes. The total is negative if the server did not give it.
func bar(done, total int64, elapsed time.Duration) string {
	const width, mb = 30, 1e6
	rate := float64(done) / mb / elapsed.Seconds()
	if total < done {
		return fmt.Sprintf("%.1f MB, %.1f MB/s", float64(done)/mb, rate)
	}
	return fmt.Sprintf("[%-*s] %.1f of %.1f MB, %.1f MB/s", width, strings.Repeat("=", int(width*done/total)), float64(done)/mb, float64(total)/mb, rate)
}
