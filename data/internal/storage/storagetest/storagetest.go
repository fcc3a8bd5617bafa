// Package storagetest has stand-ins for object stores, on loopback.
package storagetest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// ClearEnvironment hides the stores and credentials of whoever runs the test.
func ClearEnvironment(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AIS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
}

// AIStore serves dir as the bucket "shards" and returns the gateway's URL. It follows what AIStore 5.0 was seen to do:
// the gateway redirects to a target, which gives no ETag, ignores If-Match and reports errors in JSON.
func AIStore(t *testing.T, dir string) string {
	fail := func(w http.ResponseWriter, code, message string) {
		w.WriteHeader(http.StatusNotFound)
		_ = json.NewEncoder(w).Encode(map[string]any{"tcode": code, "message": message, "status": http.StatusNotFound})
	}
	route := func(handle http.HandlerFunc) string {
		mux := http.NewServeMux()
		mux.Handle("GET /v1/objects/{bucket}/{name...}", handle)
		mux.Handle("GET /s3/{bucket}/{name...}", handle)
		server := httptest.NewServer(mux)
		t.Cleanup(server.Close)
		return server.URL
	}
	isS3 := func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/s3/") }
	target := route(func(w http.ResponseWriter, r *http.Request) {
		f, err := os.Open(filepath.Join(dir, filepath.FromSlash(r.PathValue("name"))))
		if err != nil {
			fail(w, "ErrNotFound", "ais://shards/"+r.PathValue("name")+" does not exist")
			return
		}
		defer f.Close()
		stat, _ := f.Stat()
		checksum := fmt.Sprintf("%016x", stat.ModTime().UnixNano())
		if isS3(r) {
			w.Header().Set("ETag", `"`+checksum+`"`)
		} else {
			w.Header().Set("Ais-Version", fmt.Sprint(stat.ModTime().Unix()))
			w.Header().Set("Ais-Checksum-Value", checksum)
		}
		r.Header.Del("If-Match")
		http.ServeContent(w, r, "", time.Time{}, f)
	})
	return route(func(w http.ResponseWriter, r *http.Request) {
		if bucket := r.PathValue("bucket"); bucket != "shards" {
			fail(w, "ErrBckNotFound", fmt.Sprintf("bucket %q does not exist", "ais://"+bucket))
			return
		}
		status := http.StatusMovedPermanently
		if isS3(r) {
			status = http.StatusTemporaryRedirect
		}
		http.Redirect(w, r, fmt.Sprintf("%s%s?%s&pid=p1&utm=%d", target, r.URL.EscapedPath(), r.URL.RawQuery, rand.Int64()), status)
	})
}
