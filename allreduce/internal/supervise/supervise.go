// Package supervise starts the ranks of one host as child processes, and sees that they end together.
package supervise

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// grace is how long the other ranks have to end by themselves after one has failed.
const grace = 8 * time.Second

var stopSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1}

type supervisor struct {
	children []*child
	failed   []*child       // in the order of their ends
	stop     syscall.Signal // the first stop request
	deadline <-chan time.Time
}

// Run returns when every rank has ended.
func Run(args []string, ranks []Rank) (status int, err error) {
	program, err := os.Executable()
	if err != nil {
		return 1, fmt.Errorf("find this program to start its ranks: %w", err)
	}
	// The kernel kills the children when the thread that started them ends, so that thread must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	requests, exits := make(chan os.Signal, 8), make(chan os.Signal, 1)
	for _, s := range stopSignals {
		if s != syscall.SIGHUP || !signal.Ignored(s) { // under nohup the ranks inherit the deafness
			signal.Notify(requests, s)
		}
	}
	defer signal.Stop(requests)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)

	var s supervisor
	for _, rank := range ranks {
		c, startErr := start(program, args, rank)
		if startErr != nil {
			err = fmt.Errorf("start rank %d: %w", rank.Number, startErr)
			s.signalAll(syscall.SIGKILL)
			break
		}
		s.children = append(s.children, c)
	}
	for slices.ContainsFunc(s.children, func(c *child) bool { return !c.ended }) {
		select {
		case request := <-requests:
			sig, _ := request.(syscall.Signal)
			s.stop = cmp.Or(s.stop, sig)
			s.signalAll(sig)
		case <-exits:
			s.reap()
		case <-s.deadline:
			s.signalAll(syscall.SIGKILL)
		}
	}
	if err != nil {
		return 1, err
	}
	return s.outcome()
}

func (s *supervisor) signalAll(sig syscall.Signal) {
	for _, c := range s.children {
		c.signal(sig)
	}
}

func (s *supervisor) reap() {
	targets := []int{-1} // as PID 1, this process also inherits every orphan in its container
	if os.Getpid() != 1 {
		targets = nil
		for _, c := range s.children {
			if !c.ended {
				targets = append(targets, c.cmd.Process.Pid)
			}
		}
	}
	for _, target := range targets {
		for {
			var status syscall.WaitStatus
			pid, _ := syscall.Wait4(target, &status, syscall.WNOHANG, nil)
			if pid <= 0 {
				break
			}
			if i := slices.IndexFunc(s.children, func(c *child) bool { return !c.ended && c.cmd.Process.Pid == pid }); i >= 0 {
				s.children[i].finish(status)
				s.react(s.children[i])
			}
		}
	}
}

// react passes the end of one rank on to the others. They learn of it by themselves too, but only once they have joined.
func (s *supervisor) react(c *child) {
	sig := syscall.Signal(c.exitStatus() - 128)
	switch {
	case c.exitStatus() == 0 || c.killed:
	case slices.Contains(stopSignals, os.Signal(sig)):
		if s.stop == 0 && len(s.failed) == 0 {
			s.stop = sig
			s.signalAll(sig)
		}
	default:
		s.failed = append(s.failed, c)
		if s.deadline == nil {
			s.deadline = time.After(grace)
			s.signalAll(syscall.SIGTERM)
		}
		for _, other := range s.children {
			if c.report != nil && c.report.Silent && c.report.Rank == other.rank {
				other.signal(syscall.SIGKILL)
			}
		}
	}
}

func (s *supervisor) outcome() (status int, err error) {
	for _, c := range s.failed {
		if c.report == nil || !c.report.Echo {
			return c.outcome()
		}
	}
	switch {
	case len(s.failed) > 0 && !s.stoppedByRequest(s.failed[0].report.Rank):
		return s.failed[0].outcome()
	case s.stop != 0:
		return 128 + int(s.stop), nil
	}
	return 0, nil
}

// stoppedByRequest reports whether a rank left because it was asked to, which the others take for a failure while they start up.
func (s *supervisor) stoppedByRequest(rank int) bool {
	return s.stop != 0 && slices.ContainsFunc(s.children, func(c *child) bool {
		return c.rank == rank && c.exitStatus() == 128+int(s.stop)
	})
}
