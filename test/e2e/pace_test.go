package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"goyolox/test/command"
)

// slowWriter gives a response at about 20 kB/s, or a dozen of the test's images a second.
type slowWriter struct{ http.ResponseWriter }

func (w slowWriter) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(len(p)) * 50 * time.Microsecond)
	return w.ResponseWriter.Write(p)
}

func TestSlowStorageIsNamedAsTheBottleneck(t *testing.T) {
	shards, out := t.TempDir(), t.TempDir()
	command.Run(t, "pack", "--data", command.Shapes(t, 4, 0), "--out", shards)
	files := http.FileServer(http.Dir(shards))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { files.ServeHTTP(slowWriter{w}, r) }))
	defer server.Close()
	train := []string{"train", "-n", "nano", "--size", "32", "--multiscale", "0", "-b", "4", "--val", "none", "--json"}

	p := command.New(t, train, "--data", server.URL+"/train-0000.tar", "--epochs", 2, "--out", out).Expect(0, "data-bound", "--cache")
	if got := command.JSON[trained](p).Bottleneck; got != "data" || !strings.Contains(string(mustRead(t, out, "report.html")), "data-bound") {
		t.Errorf("a starved run's bottleneck is %q, or its report does not say so", got)
	}
	p = command.New(t, train, "--data", shards+"/train-0000.tar", "--epochs", 60).Expect(0, "compute-bound")
	if got := command.JSON[trained](p).Bottleneck; got != "compute" {
		t.Errorf("an ordinary run's bottleneck is %q", got)
	}
}
