package cpu

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"goyolox/internal/device"
	"goyolox/internal/sys/budget"
)

const hugePage = 2 << 20

// memory is mappings outside Go's heap. Pages cost nothing until they are first written.
type memory struct {
	mu       sync.Mutex
	mappings map[device.Ptr][]byte
}

func (m *memory) Memory() (free, peak int64, err error) {
	peak, err = peakResident()
	return budget.Memory(), peak, err
}

// peakResident prefers /proc to getrusage, whose figure includes the process that started this one.
func peakResident() (int64, error) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
		return kibibytes << 10, nil
	}
	var used unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &used); err != nil {
		return 0, fmt.Errorf("read the peak of memory: %w", err)
	}
	return used.Maxrss << 10, nil
}

func (m *memory) Alloc(bytes int) (device.Ptr, error) {
	if bytes < 0 {
		return 0, fmt.Errorf("allocate %d bytes: the size is negative", bytes)
	}
	alignment := 1
	if bytes >= hugePage {
		alignment = hugePage
	}
	mapping, err := unix.Mmap(-1, 0, bytes+alignment, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0, fmt.Errorf("allocate %d MiB: %w", bytes>>20, err)
	}
	p := addressOf(mapping).Add(alignment-1) &^ device.Ptr(alignment-1)
	if whole := bytes / hugePage * hugePage; whole > 0 { // a huge page for the rest would be mostly waste
		_ = unix.Madvise(bytesAt(p, whole), unix.MADV_HUGEPAGE) // only a matter of speed
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mappings == nil {
		m.mappings = map[device.Ptr][]byte{}
	}
	m.mappings[p] = mapping
	return p, nil
}

func (m *memory) Free(p device.Ptr) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	mapping, ok := m.mappings[p]
	if !ok {
		return fmt.Errorf("free %#x: it is not an allocation of this device", p)
	}
	delete(m.mappings, p)
	return unix.Munmap(mapping)
}

func (m *memory) AllocHost(bytes int) ([]byte, error) {
	p, err := m.Alloc(bytes)
	if err != nil {
		return nil, err
	}
	return bytesAt(p, bytes), nil
}

func (m *memory) FreeHost(bytes []byte) error { return m.Free(addressOf(bytes)) }

func (m *memory) Bytes(p device.Ptr, n int) []byte { return bytesAt(p, n) }

func (m *memory) freeAll() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mapping := range m.mappings {
		err = errors.Join(err, unix.Munmap(mapping))
	}
	m.mappings = nil
	return err
}

func addressOf(bytes []byte) device.Ptr {
	return device.Ptr(uintptr(unsafe.Pointer(unsafe.SliceData(bytes))))
}

// bytesAt is safe for mapped memory, which the collector neither moves nor frees.
func bytesAt(p device.Ptr, n int) []byte { return unsafe.Slice(*(**byte)(unsafe.Pointer(&p)), n) }
