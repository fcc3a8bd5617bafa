package wire

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
)

// The handshake is the same in every version, so that ranks of two versions get far enough to say so:
//
//	caller ▸ magic, nonce     listener ▸ magic, nonce     caller ▸ proof     listener ▸ proof, or zeros
//
// A proof is an HMAC of the speaker's role and both nonces. The listener proves last,
// so a stranger who calls learns nothing to guess the token from.
const (
	magic     = "goyolox\n"
	nonceSize = 32
)

var (
	// ErrStranger means that the other end is some other program.
	ErrStranger = errors.New("it is not a goyolox rank")
	// ErrToken means that the other end holds another token.
	ErrToken = errors.New("its token differs")
)

// Call proves the token on a connection that this process dialled, and checks the listener's proof.
func Call(conn io.ReadWriter, token string) error {
	ours, err := sendNonce(conn)
	if err != nil {
		return err
	}
	theirs, err := receiveNonce(conn)
	if err != nil {
		return err
	}
	if _, err := conn.Write(proof(token, "caller", ours, theirs)); err != nil {
		return err
	}
	return checkProof(conn, proof(token, "listener", ours, theirs))
}

// Answer is Call's counterpart on an accepted connection.
func Answer(conn io.ReadWriter, token string) error {
	theirs, err := receiveNonce(conn)
	if err != nil {
		return err
	}
	ours, err := sendNonce(conn)
	if err != nil {
		return err
	}
	if err := checkProof(conn, proof(token, "caller", theirs, ours)); err != nil {
		_, _ = conn.Write(make([]byte, sha256.Size))
		return err
	}
	_, err = conn.Write(proof(token, "listener", theirs, ours))
	return err
}

func sendNonce(w io.Writer) ([]byte, error) {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // never fails
	_, err := w.Write(append([]byte(magic), nonce...))
	return nonce, err
}

func receiveNonce(r io.Reader) ([]byte, error) {
	greeting := make([]byte, len(magic))
	if _, err := io.ReadFull(r, greeting); err != nil {
		return nil, err
	}
	if string(greeting) != magic {
		return nil, ErrStranger
	}
	nonce := make([]byte, nonceSize)
	_, err := io.ReadFull(r, nonce)
	return nonce, err
}

func proof(token, role string, callerNonce, listenerNonce []byte) []byte {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(role))
	mac.Write(callerNonce)
	mac.Write(listenerNonce)
	return mac.Sum(nil)
}

func checkProof(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return ErrToken
	}
	return nil
}
