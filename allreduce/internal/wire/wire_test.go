package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
)

// tapped records what is written through it.
type tapped struct {
	io.ReadWriter
	said bytes.Buffer
}

func (t *tapped) Write(data []byte) (int, error) {
	t.said.Write(data)
	return t.ReadWriter.Write(data)
}

func shake(callerToken, listenerToken string) (caller, listener *tapped, callErr, answerErr error) {
	a, b := net.Pipe()
	defer a.Close()
	defer b.Close()
	caller, listener = &tapped{ReadWriter: a}, &tapped{ReadWriter: b}
	answered := make(chan error)
	go func() { answered <- Answer(listener, listenerToken) }()
	callErr = Call(caller, callerToken)
	return caller, listener, callErr, <-answered
}

func playback(recording []byte) io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(recording), io.Discard}
}

func TestHandshake(t *testing.T) {
	const token = "a shared secret"
	caller, listener, callErr, answerErr := shake(token, token)
	if callErr != nil || answerErr != nil {
		t.Fatal(callErr, answerErr)
	}
	if strings.Contains(caller.said.String()+listener.said.String(), token) {
		t.Error("the token was sent")
	}
	if err := Answer(playback(caller.said.Bytes()), token); !errors.Is(err, ErrToken) {
		t.Errorf("a recorded caller got %v", err)
	}
	if err := Call(playback(listener.said.Bytes()), token); !errors.Is(err, ErrToken) {
		t.Errorf("a recorded listener got %v", err)
	}
	if _, _, callErr, answerErr = shake(token, ""); !errors.Is(callErr, ErrToken) || !errors.Is(answerErr, ErrToken) {
		t.Errorf("different tokens gave %v and %v", callErr, answerErr)
	}
	if err := Answer(playback([]byte("GET / HTTP/1.1\r\n\r\n")), token); !errors.Is(err, ErrStranger) {
		t.Errorf("an HTTP client got %v", err)
	}
}

func TestOversizedFrameIsRefused(t *testing.T) {
	err := Receive(strings.NewReader("\xff\xff\xff\xff"), new(Failure))
	if err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Fatalf("got %v", err)
	}
}

func TestAnyFailureFitsAPipe(t *testing.T) {
	var frame bytes.Buffer
	if err := Send(&frame, Failf(1, "%s", strings.Repeat("\x01", 2*MaxFrame))); err != nil || frame.Len() > 64<<10 {
		t.Fatalf("%d bytes, %v", frame.Len(), err)
	}
}
