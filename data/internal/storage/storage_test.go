package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"goyolox/data/internal/storage/storagetest"
	"goyolox/internal/usage"
)

var content = func() []byte {
	b := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func serve(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func serveContent(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func object(t *testing.T, location string) *Object {
	t.Helper()
	store, err := New(nil)
	if err != nil {
		t.Fatal(err)
	}
	o, err := store.Object(location)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func checkRanges(t *testing.T, o *Object) {
	t.Helper()
	if v, err := o.Stat(t.Context()); err != nil || v.Size != int64(len(content)) {
		t.Fatalf("got %v, %v", v, err)
	}
	for _, span := range [][2]int64{{0, 100_000}, {77, 60_000}, {99_999, 1}} {
		if got, err := o.ReadAt(t.Context(), span[0], span[1]); err != nil || !bytes.Equal(got, content[span[0]:][:span[1]]) {
			t.Fatalf("range %v: other bytes, or %v", span, err)
		}
	}
	if _, err := o.ReadAt(t.Context(), 99_999, 2); err == nil || !strings.Contains(err.Error(), "ends before") {
		t.Errorf("past the end: got %v", err)
	}
	if held := len(o.store.slots); held != 0 {
		t.Errorf("%d connections were not given back", held)
	}
}

// meddler rewrites the status, and breaks off after limit bytes.
type meddler struct {
	http.ResponseWriter
	status, limit int
	then          func()
}

func (m *meddler) WriteHeader(int) { m.ResponseWriter.WriteHeader(m.status) }

func (m *meddler) Write(p []byte) (int, error) {
	n, err := m.ResponseWriter.Write(p[:min(len(p), m.limit)])
	if m.limit -= n; n < len(p) {
		m.ResponseWriter.(http.Flusher).Flush()
		m.then()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func TestServersThatMisbehave(t *testing.T) {
	t.Setenv(patienceVariable, "900ms")
	var requests atomic.Int64
	for name, handle := range map[string]http.HandlerFunc{
		"well-behaved": serveContent,
		"drops connections": func(w http.ResponseWriter, r *http.Request) {
			serveContent(&meddler{w, 206, 30_000, func() {}}, r)
		},
		"answers a range with 200": func(w http.ResponseWriter, r *http.Request) {
			serveContent(&meddler{w, 200, 30_000, func() {}}, r)
		},
		"stalls": func(w http.ResponseWriter, r *http.Request) {
			serveContent(&meddler{w, 206, 70_000, func() { <-r.Context().Done() }}, r)
		},
		"ignores ranges": func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("Range")
			serveContent(w, r)
		},
		"is often busy": func(w http.ResponseWriter, r *http.Request) {
			if status := []int{503, 0, 404, 429, 0}[(requests.Add(1)-1)%5]; status != 0 {
				w.WriteHeader(status)
				return
			}
			serveContent(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) { checkRanges(t, object(t, serve(t, handle)+"/a.tar")) })
	}
}

func TestChangedObjectIsAnError(t *testing.T) {
	var version atomic.Int64
	dir := t.TempDir()
	path := filepath.Join(dir, "a.tar")
	write := func() {
		if err := errors.Join(os.WriteFile(path, content, 0o600), os.Chtimes(path, time.Time{}, time.Unix(1e9+version.Add(1), 0))); err != nil {
			t.Fatal(err)
		}
	}
	write()
	t.Setenv("AIS_ENDPOINT", storagetest.AIStore(t, dir))
	for _, location := range []string{
		path, "ais://shards/a.tar",
		serve(t, http.FileServer(http.Dir(dir)).ServeHTTP) + "/a.tar",
		serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version.Load()))
			serveContent(w, r)
		}),
	} {
		o := object(t, location)
		checkRanges(t, o)
		write()
		if _, err := o.ReadAt(t.Context(), 5, 5); !errors.Is(err, ErrChanged) {
			t.Errorf("%s: got %v", location, err)
		}
	}
}

func TestRetriesEnd(t *testing.T) {
	t.Setenv(patienceVariable, "200ms")
	server := httptest.NewServer(http.HandlerFunc(serveContent))
	o := object(t, strings.Replace(server.URL, "//", "//me:secret@", 1)+"/a.tar?token=secret")
	checkRanges(t, o)
	server.Close()
	_, err := o.ReadAt(t.Context(), 0, 9)
	if err == nil || !strings.Contains(err.Error(), server.URL+"/a.tar: ") || !strings.Contains(err.Error(), "gave up") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
	o.store.patience = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if _, err := o.ReadAt(ctx, 0, 9); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestConnectionsAreBoundedAndReused(t *testing.T) {
	var mu sync.Mutex
	clients := map[string]bool{}
	o := object(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		clients[r.RemoteAddr] = true
		mu.Unlock()
		time.Sleep(5 * time.Millisecond)
		serveContent(w, r)
	}))
	var readers sync.WaitGroup
	for range 10 * Connections {
		readers.Go(func() {
			if _, err := o.ReadAt(t.Context(), 10, 50_000); err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
	if len(clients) > 2*Connections {
		t.Errorf("%d connections", len(clients))
	}
}

func TestSeek(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.tar")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, location := range []string{path, serve(t, serveContent)} {
		r := object(t, location).Open(t.Context(), 10, 1<<40)
		var got [2]byte
		_, _ = r.Read(got[:1])
		_, _ = r.Seek(1000, io.SeekCurrent)
		_, _ = r.Read(got[1:])
		end, err := r.Seek(1<<30, io.SeekCurrent)
		if got != [2]byte{content[10], content[1011]} || end != int64(len(content)) || err != nil {
			t.Errorf("%s: got %v, ending at %d, %v", location, got, end, err)
		}
		_ = r.Close()
	}
}

func TestWrongLocations(t *testing.T) {
	storagetest.ClearEnvironment(t)
	store, _ := New(nil)
	for location, want := range map[string]string{
		"gs://b/a.tar": "s3://", "ais://b/a.tar": "AIS_ENDPOINT", "s3://bucket": "s3://BUCKET/NAME", "http:///a.tar": "not a valid URL",
	} {
		if _, err := store.Object(location); !usage.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", location, err)
		}
	}
	dir := t.TempDir()
	t.Setenv("AIS_ENDPOINT", storagetest.AIStore(t, dir))
	for location, want := range map[string]string{
		dir + "/a.tar": "not found", "ais://shards/a.tar": "a.tar does not exist", "ais://other/a.tar": `bucket "ais://other" does not exist`,
	} {
		if _, err := object(t, location).Stat(t.Context()); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", location, err)
		}
	}
}

func TestS3Credentials(t *testing.T) {
	var asked atomic.Int64
	metadata := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if strings.HasSuffix(r.URL.Path, "/trainer") {
			_, _ = io.WriteString(w, `{"Code":"Success","AccessKeyId":"role","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}`)
		} else {
			_, _ = io.WriteString(w, "trainer")
		}
	})
	var signedBy atomic.Value
	s3 := serve(t, func(w http.ResponseWriter, r *http.Request) {
		key, _, _ := strings.Cut(r.URL.Query().Get("X-Amz-Credential"), "/")
		signedBy.Store(key)
		serveContent(w, r)
	})
	file := filepath.Join(t.TempDir(), "credentials")
	profiles := "[default]\naws_access_key_id=file\naws_secret_access_key=s\n[other]\naws_access_key_id=profile\naws_secret_access_key=s\n"
	if err := os.WriteFile(file, []byte(profiles), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, variables := range map[string][]string{
		"":         {},
		"variable": {"AWS_ACCESS_KEY_ID=variable", "AWS_SECRET_ACCESS_KEY=s", "AWS_SHARED_CREDENTIALS_FILE=" + file},
		"file":     {"AWS_SHARED_CREDENTIALS_FILE=" + file, "AWS_EC2_METADATA_DISABLED=false"},
		"profile":  {"AWS_SHARED_CREDENTIALS_FILE=" + file, "AWS_PROFILE=other", "AWS_ENDPOINT_URL=" + s3 + "/s3"},
		"role":     {"AWS_EC2_METADATA_DISABLED=false"},
	} {
		t.Run(want, func(t *testing.T) {
			storagetest.ClearEnvironment(t)
			for _, v := range append([]string{"AWS_ENDPOINT_URL=" + s3, "AWS_REGION=eu-west-1", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + metadata}, variables...) {
				name, value, _ := strings.Cut(v, "=")
				t.Setenv(name, value)
			}
			asked.Store(0)
			checkRanges(t, object(t, "s3://shards/a.tar"))
			if signedBy.Load() != want || (asked.Load() > 0) != (want == "role") {
				t.Errorf("signed by %q, after %d requests for metadata", signedBy.Load(), asked.Load())
			}
		})
	}
}
