package ranks

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"goyolox/internal/testutil/ranktest"
	"goyolox/internal/testutil/testenv"
)

func startEndlessJob(t *testing.T, c *cluster) []*ranktest.Process {
	t.Helper()
	job := c.startJob(trainIn(folders(t, 3), endless+"--timeout 8s")...)
	job[0].UntilSaid(underWay)
	return job
}

func TestPartitionedHostIsNamed(t *testing.T) {
	t.Parallel()
	c := isolatedCluster(t, 3)
	job := startEndlessJob(t, c)
	c.plug(2, false)
	for _, host := range job[:2] {
		host.Exits(1, "error: rank 2 on host2 is frozen or cut off")
	}
	job[2].Exits(1, "cut off")
}

// Ranks 1 and 2 both still reach rank 0, so heartbeats to rank 0 alone would show nothing.
func TestOneBrokenLinkEndsTheJob(t *testing.T) {
	t.Parallel()
	c := isolatedCluster(t, 3)
	job := startEndlessJob(t, c)
	c.start(1, strings.Fields("ip route add blackhole 10.9.0.3")).Exits(0)
	for _, host := range job {
		host.Exits(1, "cut off")
	}
}

// No variable is set. Two hosts have one home folder, and the third has its own.
func TestProcessWithoutTheTokenIsRefused(t *testing.T) {
	env := testenv.Tool(t, "env")
	c := newCluster(t, 3)
	ours, theirs := t.TempDir(), t.TempDir()
	outs := folders(t, 3)
	outs[0] = copyOf(t, stoppedRun(t))
	address := c.address(0)
	startIn := func(host, rank int, home string) *ranktest.Process {
		withoutToken := []string{env, "GOYOLOX_TOKEN=", "XDG_CONFIG_HOME=" + home}
		return c.start(host, withoutToken, train(outs[host], "--resume"), machine(rank, 2, address))
	}
	first := startIn(0, 0, ours)
	startIn(2, 1, theirs).Exits(2, "refused rank 1's token", filepath.Join(theirs, "goyolox", "token"), "GOYOLOX_TOKEN")
	if _, err := os.Stat(outs[2]); err == nil {
		t.Error("the refused process made a folder")
	}
	startIn(1, 1, ours).Exits(0)
	first.Exits(0, "Refused a process")
	wantSameRun(t, outs[1], unbroken(t))
}

func TestAnotherRunIsRefused(t *testing.T) {
	outs := folders(t, 3) // the last is empty
	outs[0], outs[1] = copyOf(t, stoppedRun(t)), copyOf(t, unbroken(t))
	wantRefusal(t, outs, trainIn(outs, "--resume"), "is of another run", "on rank 1 (host ")
}

func TestOtherImagesAreRefused(t *testing.T) {
	other := copyOf(t, dataset)
	images := filepath.Join(other, "images", "train")
	if err := os.WriteFile(filepath.Join(images, "3.png"), read(t, images, "5.png"), 0o666); err != nil {
		t.Fatal(err)
	}
	outs := folders(t, 3)
	outs[1] = copyOf(t, stoppedRun(t))
	commands := trainIn(outs, "--resume")
	commands[2] = append(commands[2], "--data", other)
	blamed := "on rank 2"
	if hasNamespaces() {
		blamed += " (host host2)"
	}
	wantRefusal(t, outs, commands, "the checksum of the images is", blamed)
}

// wantRefusal demands that all hosts exit 2, and leave their folders as they were.
func wantRefusal(t *testing.T, outs []string, commands [][]string, saying ...string) {
	t.Helper()
	before := listFiles(t, outs)
	for _, host := range startHosts(t, commands...) {
		host.Exits(2, saying...)
	}
	if after := listFiles(t, outs); !slices.Equal(after, before) {
		t.Errorf("the files were\n%v\nand are\n%v", before, after)
	}
}

func listFiles(t *testing.T, dirs []string) (files []string) {
	t.Helper()
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		files = append(files, fmt.Sprint(dir, err))
		for _, entry := range entries {
			info, err := entry.Info()
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, fmt.Sprint(entry.Name(), info.Size(), info.ModTime()))
		}
	}
	return files
}
