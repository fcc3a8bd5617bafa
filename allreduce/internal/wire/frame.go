// Package wire holds what ranks say outside the collectives: the proof of the job's token, and small framed messages.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

// MaxFrame bounds what a peer can make this process allocate for one message.
const MaxFrame = 1 << 20

// Send writes message as JSON after its length, in one write.
func Send(w io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Receive reads what Send wrote, and nothing beyond it.
func Receive(r io.Reader, message any) error {
	var length uint32
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return err
	}
	if length > MaxFrame {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", length, MaxFrame)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}
