package meet

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"
)

// torchrun's agent keeps a key-value store on MASTER_PORT, so rank 0 takes any free port and leaves word of it there.
// These are the few requests of PyTorch's TCPStore that this needs. Numbers are little-endian, and a string follows its 64-bit length.
const (
	storeValidate = 0
	storeSet      = 1
	storeGet      = 3
	storeWait     = 6
	storeMagic    = 0x3C85F7CE

	maxStoreValue = 1024
)

// storeKey leaves out the restart count, which agents on different hosts need not agree on. After a restart
// a rank may read the last attempt's address; nobody answers there, and it looks again.
func storeKey(c *Config) string { return "/goyolox/" + c.Job + "/rank0" }

func listenAndPublish(ctx context.Context, c *Config) (net.Listener, error) {
	conn, err := dialStore(ctx, c)
	for err != nil && pause(ctx, 100*time.Millisecond) {
		conn, err = dialStore(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var listener net.Listener
	ownHost := "127.0.0.1"
	if c.OneHost {
		listener, err = listen(ctx, ownHost, "0")
	} else {
		listener, ownHost, err = listenToward(ctx, conn, c.Address, false)
	}
	if err != nil {
		return nil, fmt.Errorf("rank 0 cannot listen: %w", err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	set := appendString(appendString([]byte{storeSet}, storeKey(c)), net.JoinHostPort(ownHost, port))
	// SET has no reply, so reading the key back is what shows that the store understood.
	if _, err := askStore(ctx, c, conn, set); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// lookUp waits for rank 0's address.
func lookUp(ctx context.Context, c *Config) (string, error) {
	conn, err := dialStore(ctx, c)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	address, err := askStore(ctx, c, conn, nil)
	return onHostOf(c.Address, address), err
}

func dialStore(ctx context.Context, c *Config) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address)
	return conn, storeError(c, err)
}

// askStore opens the conversation, sends the request `first`, and returns the key's value once there is one.
func askStore(ctx context.Context, c *Config, conn net.Conn, first []byte) (string, error) {
	request := append(binary.LittleEndian.AppendUint32([]byte{storeValidate}, storeMagic), first...)
	request = appendString(binary.LittleEndian.AppendUint64(append(request, storeWait), 1), storeKey(c))
	var value []byte
	err := during(ctx, conn, func() error {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
			return err
		}
		if _, err := conn.Write(appendString([]byte{storeGet}, storeKey(c))); err != nil {
			return err
		}
		var length uint64
		if err := binary.Read(conn, binary.LittleEndian, &length); err != nil {
			return err
		}
		if length > maxStoreValue {
			return fmt.Errorf("it offers an address of %d bytes", length)
		}
		value = make([]byte, length)
		_, err := io.ReadFull(conn, value)
		return err
	})
	return string(value), storeError(c, err)
}

func storeError(c *Config, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("torchrun's store at %s: %w; --dist-url tcp://HOST:PORT with a free port does without it", c.Address, err)
}

func appendString(b []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
}
