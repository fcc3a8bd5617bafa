package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"goyolox/internal/urls"
)

func newClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = Connections
	transport.DisableCompression = true // offsets count stored bytes
	transport.ReadBufferSize = 64 << 10
	// With HTTP/2 all reads would share one connection, and hanging up on a stalled one would not replace it.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	transport.TLSClientConfig = nil
	return &http.Client{Transport: transport, CheckRedirect: func(request *http.Request, via []*http.Request) error {
		request.Header.Del("Referer") // it may hold a signature
		if len(via) >= 10 {
			return final{errors.New("too many redirects")}
		}
		return nil
	}}
}

func (s *Store) webGetter(location string) (getter, error) {
	if u, err := url.Parse(location); err != nil || u.Host == "" {
		return nil, errors.New("not a valid URL")
	}
	return func(ctx context.Context, offset, length int64) (io.ReadCloser, Version, error) {
		return s.getRange(ctx, location, "", offset, length)
	}, nil
}

// aisGetter asks the gateway every time, since the target that it redirects to may leave the cluster.
func (s *Store) aisGetter(path string) (getter, error) {
	gateway, err := endpoint("AIS_ENDPOINT", "http")
	if err != nil {
		return nil, err
	}
	if gateway == nil {
		return nil, errors.New("set AIS_ENDPOINT to the AIStore gateway, such as http://localhost:8080")
	}
	if bucket, key, _ := strings.Cut(path, "/"); bucket == "" || key == "" {
		return nil, errors.New("expected ais://BUCKET/NAME")
	}
	gateway.Path += "/v1/objects/" + path
	gateway.RawQuery = "provider=ais"
	token := os.Getenv("AIS_AUTHN_TOKEN")
	return func(ctx context.Context, offset, length int64) (io.ReadCloser, Version, error) {
		return s.getRange(ctx, gateway.String(), token, offset, length)
	}, nil
}

// endpoint returns the server that a variable names, or nil if it is not set.
func endpoint(variable, defaultScheme string) (*url.URL, error) {
	text := strings.TrimRight(strings.TrimSpace(os.Getenv(variable)), "/")
	if text == "" {
		return nil, nil
	}
	if !urls.Is(text) {
		text = defaultScheme + "://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s is %q; give a URL such as http://localhost:8080", variable, urls.Redact(text))
	}
	return u, nil
}

func (s *Store) getRange(ctx context.Context, address, token string, offset, length int64) (io.ReadCloser, Version, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, Version{}, final{plain(err)}
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	request.Header.Set("User-Agent", "goyolox")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, Version{}, plain(err)
	}
	version, first, err := readHeader(response, offset)
	if err != nil {
		_ = response.Body.Close()
		return nil, Version{}, err
	}
	if first < offset {
		s.noRanges.Do(func() {
			s.log.Warn(request.URL.Host + " ignores Range requests, so every read starts from the first byte of its shard. Use a server such as nginx.")
		})
	}
	return &skipping{ReadCloser: response.Body, skip: offset - first}, version, nil
}

// plain drops the URL that net/http puts in its errors, with whatever signature it carries.
func plain(err error) error {
	if wrapped := new(url.Error); errors.As(err, &wrapped) {
		err = wrapped.Err
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return final{fmt.Errorf("%w; for a private authority, set SSL_CERT_FILE", err)}
	}
	return err
}

// readHeader returns the object's version and the offset at which the body starts.
// It goes by Content-Range and not by the status, since some servers answer a range with 200.
func readHeader(response *http.Response, offset int64) (version Version, first int64, err error) {
	header := response.Header
	switch response.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
	case http.StatusRequestedRangeNotSatisfiable:
		if offset == 0 {
			return Version{}, 0, nil // an empty object
		}
		return Version{}, 0, final{ErrChanged}
	default:
		return Version{}, 0, statusError(response.StatusCode, serverMessage(response.Body))
	}
	version.Size = response.ContentLength
	if span := header.Get("Content-Range"); span != "" || response.StatusCode == http.StatusPartialContent {
		var last int64
		if _, err := fmt.Sscanf(span, "bytes %d-%d/%d", &first, &last, &version.Size); err != nil || first < 0 || first > offset {
			return Version{}, 0, final{fmt.Errorf("asked for byte %d and got the range %q", offset, span)}
		}
	}
	if version.Size < 0 {
		return Version{}, 0, final{errors.New("the server does not give its size")}
	}
	// AIStore has no ETag.
	version.Tag = cmp.Or(strings.TrimSpace(header.Get("Ais-Version")+" "+header.Get("Ais-Checksum-Value")),
		header.Get("ETag"), header.Get("Last-Modified"))
	return version, first, nil
}

func statusError(status int, message string) error {
	said := "HTTP " + strconv.Itoa(status)
	if message != "" {
		said += ": " + message
	}
	switch {
	case status == http.StatusNotFound || status == http.StatusGone:
		return fmt.Errorf("%w (%s)", ErrNotFound, said)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w (%s)", ErrDenied, said)
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		return errors.New(said)
	}
	return final{errors.New(said)}
}

// serverMessage finds the explanation in S3's XML or AIStore's JSON.
func serverMessage(body io.Reader) string {
	content, _ := io.ReadAll(io.LimitReader(body, 16<<10))
	var reply struct{ Message string }
	if json.Unmarshal(content, &reply) != nil {
		_ = xml.Unmarshal(content, &reply)
	}
	return strings.Join(strings.Fields(reply.Message), " ")
}

// skipping drops the start of a body that begins too early.
type skipping struct {
	io.ReadCloser
	skip int64
}

func (s *skipping) Read(p []byte) (int, error) {
	if s.skip > 0 {
		n, err := io.CopyN(io.Discard, s.ReadCloser, s.skip)
		if s.skip -= n; err != nil {
			return 0, err
		}
	}
	return s.ReadCloser.Read(p)
}
