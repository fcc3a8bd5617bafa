package engine

import (
	"context"
	"slices"
	"time"

	"goyolox/allreduce"
	"goyolox/augment"
	"goyolox/engine/input"
	"goyolox/engine/internal/job"
	"goyolox/internal/device"
	"goyolox/internal/nn/schedule"
	"goyolox/internal/nn/step"
)

// A step's notes are summed over ranks with its gradients, so a vote costs no message of its own.
// Each rank has its own place for its wait, so the sum holds them all.
const (
	noteSave = iota
	noteBadImages
	noteDataWaits
)

// votes are what the ranks have agreed on. They are the same on every rank.
type votes struct {
	stop           bool // a rank has vetoed a step
	save           bool
	diverged       bool
	countBadImages bool // there may be too many
}

// pipeline gives the loop one finished step at a time. Behind that, it keeps the device's queue full from
// the loader, and carries the ranks' votes. Once there is a vote it lets the queue run dry, and only then
// tells of it, so that all ranks act on it after the same step and with the device idle.
type pipeline struct {
	group    allreduce.Group
	schedule *schedule.Schedule
	maxSkips int
	maxBad   int  // images
	alwaysL1 bool // and not only in the no-aug phase

	buffers device.Owner
	loader  *augment.Loader
	earlier augment.Stats // of a loader that this one has replaced
	runner  *step.Runner
	ring    *step.HostReducer // nil for one rank, or when the device has its own reducer
	reducer device.Reducer    // the ring or the device's own
	depth   int

	toReadBack int // samples whose pixels the observers still need, even if the device renders them

	done     int // steps since the run began, without the vetoed
	counters device.Counters

	queued   []Step         // batch is nil where this rank vetoed
	lastUsed *augment.Batch // of the step that the loop has now
	votes    votes
	halt     error // why this rank wants the run to stop; from then on it vetoes every step
	badSeen  int   // the sum of the ranks' own counts, which counts a file once for each rank that met it
	notes    []float32

	flowing bool // the loop has not paused since clock
	clock   time.Time
	waited  time.Duration // of the reducer's total, what steps have reported
}

// next finishes a step, and queues none past the one numbered until. ok is false if a rank vetoed it.
func (p *pipeline) next(ctx context.Context, until int, voteToSave bool) (s Step, ok bool, err error) {
	p.loader.Release(p.lastUsed)
	if !p.flowing {
		p.clock = time.Now()
	}
	for p.votes == (votes{}) && len(p.queued) < p.depth && p.done+len(p.queued) < until {
		if err := p.submit(ctx, p.done+len(p.queued), voteToSave); err != nil {
			return Step{}, false, err
		}
	}
	s, ok, err = p.collect()
	p.lastUsed = s.batch
	p.flowing = !p.idle() || (p.votes == votes{} && p.done < until)
	return s, ok, err
}

// agreed returns each vote once, and none while a step is under way.
func (p *pipeline) agreed() (v votes) {
	if p.idle() {
		v, p.votes = p.votes, votes{}
	}
	return v
}

func (p *pipeline) idle() bool { return p.runner.Pending() == 0 }

// voteToStop keeps the first reason. It does nothing for nil.
func (p *pipeline) voteToStop(reason error) {
	if p.halt == nil {
		p.halt = reason
	}
}

// input is all of a step but its batch.
func (p *pipeline) input(index int) step.Input {
	l1 := p.alwaysL1 || index >= p.schedule.NoAugFrom()
	return step.Input{Size: p.schedule.Size(index), Rate: p.schedule.Rate(index), L1: l1, Notes: p.notes}
}

// submit queues the step with that index, from 0.
func (p *pipeline) submit(ctx context.Context, index int, voteToSave bool) error {
	in := p.input(index)
	s := Step{Number: index + 1, LR: in.Rate, Size: input.Size(in.Size)}
	start := time.Now()
	p.voteToStop(context.Cause(ctx))
	if p.halt == nil {
		var err error
		if s.batch, err = p.nextBatch(ctx); err != nil {
			p.voteToStop(context.Cause(ctx))
			p.voteToStop(err)
		}
	}
	in.Veto = p.halt != nil
	if !in.Veto {
		setBatch(&in, s.batch)
		in.ReadBack = p.toReadBack > 0
		p.toReadBack = max(0, p.toReadBack-len(in.Boxes))
	}
	s.DataWait = time.Since(start)

	clear(p.notes)
	if voteToSave {
		p.notes[noteSave] = 1
	}
	p.notes[noteBadImages] = float32(len(p.badImages()))
	p.notes[noteDataWaits+p.group.Rank()] = float32(s.DataWait.Seconds())

	if err := p.runner.Submit(in); err != nil {
		return err
	}
	if p.reducer != nil { // with NCCL, this is the wait of an earlier step
		s.CommunicationWait = p.reducer.Waited() - p.waited
		p.waited += s.CommunicationWait
	}
	p.queued = append(p.queued, s)
	return nil
}

// nextBatch waits for the loader, but not past the loss of another rank.
func (p *pipeline) nextBatch(ctx context.Context) (*augment.Batch, error) {
	ctx, cancel := job.UntilFailure(ctx, p.group)
	defer cancel()
	return p.loader.Next(ctx)
}

// replaceLoader needs the device to be idle, since the new loader fills the old one's buffers.
func (p *pipeline) replaceLoader(c augment.Config) error {
	p.loader.Close()
	loader, err := augment.NewLoader(c)
	if err != nil {
		return err
	}
	p.earlier = p.loader.Stats()
	p.loader = loader
	p.lastUsed = nil
	return nil
}

// badImages lists the images that this rank could not read. One may come twice.
func (p *pipeline) badImages() []int {
	bad := p.loader.Stats().BadImages
	if len(p.earlier.BadImages) == 0 {
		return bad // with no copy, since every step asks
	}
	return slices.Concat(p.earlier.BadImages, bad)
}

// collect waits for the oldest step, and counts its votes.
func (p *pipeline) collect() (s Step, ok bool, err error) {
	result, err := p.runner.Collect()
	if err != nil {
		return Step{}, false, err
	}
	s = p.queued[0]
	p.queued = append(p.queued[:0], p.queued[1:]...)
	if result.Vetoed {
		p.votes.stop = true
		return s, false, nil
	}
	now := time.Now()
	s.Time = now.Sub(p.clock)
	p.clock = now
	s.setLosses(result.Losses)
	s.Skipped = result.Counters.Skipped > p.counters.Skipped
	s.Loaded = p.earlier.Samples + p.loader.Stats().Samples
	for rank, seconds := range result.Notes[noteDataWaits:] {
		if wait := time.Duration(float64(seconds) * float64(time.Second)); wait > s.SlowestDataWait {
			s.SlowestDataWait, s.slowestRank = wait, rank
		}
	}
	bad := int(result.Notes[noteBadImages])
	p.votes.save = p.votes.save || result.Notes[noteSave] > 0
	p.votes.diverged = p.votes.diverged || int(result.Counters.SkippedInRow) >= p.maxSkips
	p.votes.countBadImages = p.votes.countBadImages || bad > max(p.badSeen, p.maxBad)
	p.done++
	p.counters = result.Counters
	p.badSeen = bad
	return s, true, nil
}

// handOver stops the loader, and gives use the runner with an input like that of the last step.
func (p *pipeline) handOver(ctx context.Context, use func(*step.Runner, step.Input) error) error {
	p.loader.Release(p.lastUsed)
	batch, err := p.nextBatch(ctx)
	if err != nil {
		return err
	}
	p.loader.Close()
	in := p.input(p.done - 1)
	setBatch(&in, batch)
	return use(p.runner, in)
}

func (p *pipeline) close() (err error) {
	if p.loader != nil {
		p.loader.Close()
	}
	if p.ring != nil {
		err = p.ring.Close()
	}
	if p.runner != nil {
		err = firstError(err, p.runner.Close())
	}
	if err != nil {
		return err // the device may still be reading the buffers
	}
	return p.buffers.Close()
}
