package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"goyolox/allreduce"
	"goyolox/cli/internal/rundir"
	"goyolox/internal/exchange"
	"goyolox/internal/usage"
	"goyolox/internal/yamlfile"
	"goyolox/models"
)

// openFolder claims --out, and with --resume finds the checkpoint and its settings.
func (j *job) openFolder(ctx context.Context) (err error) {
	f := j.flags
	if f.out == "" {
		if f.out, err = j.defaultFolder(ctx); err != nil {
			return err
		}
	}
	if j.group.Rank() == 0 {
		if sameFile(f.config, filepath.Join(f.out, rundir.Config)) && !isRunConfig(f.config) {
			return usage.Errorf("--config %s is where the run writes its own settings; give the file another name, or choose another --out", f.config)
		}
		if j.dir, err = rundir.Claim(f.out, f.resume); err != nil {
			return err
		}
	}
	if err := allreduce.Agree(j.group, f.values("resume")); err != nil {
		return err
	}
	if !f.resume {
		return j.checkNoRankHoldsRun()
	}
	if j.resumed, err = rundir.Newest(j.group, f.out, j.sharedLog()); err != nil {
		return err
	}
	if j.resumed == nil {
		return j.startAfresh()
	}
	j.start, j.shape = nil, models.Config{}
	return f.restore(j.resumed.Checkpoint)
}

// defaultFolder reads -c only if nothing else names the model, since a resume must work without it.
func (j *job) defaultFolder(ctx context.Context) (string, error) {
	if j.flags.experiment != "" {
		return filepath.Join("runs", j.flags.experiment), nil
	}
	shape, err := models.Named(j.flags.model, 0)
	if err != nil {
		err = j.chooseModel(ctx)
		shape = j.shape
	}
	return filepath.Join("runs", shape.Name()), err
}

// checkNoRankHoldsRun refuses an old run on any host, which a later resume could take for this one.
func (j *job) checkNoRankHoldsRun() error {
	holds, err := exchange.All(j.group, rundir.HoldsRun(j.flags.out))
	if rank := slices.Index(holds, true); rank >= 0 {
		return usage.Errorf("--out already holds a run on the host of rank %d; add --resume to continue it, or choose another folder", rank)
	}
	return err
}

// startAfresh is --resume with no checkpoint. Rank 0 may have the settings of an earlier start, which it then shares.
func (j *job) startAfresh() (err error) {
	f := j.flags
	path := filepath.Join(f.out, rundir.Config)
	var saved []byte
	if j.group.Rank() == 0 && isRunConfig(path) && (f.data == "" || !f.describesRun()) {
		if saved, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	if saved, err = j.group.Broadcast(saved, 0); err != nil {
		return err
	}
	if len(saved) == 0 {
		j.infof("There is no checkpoint in %s yet, so the run starts afresh.", f.out)
		return nil
	}
	j.infof("There is no checkpoint in %s yet, so the run starts afresh, with the settings in its %s.", f.out, rundir.Config)
	documents, err := yamlfile.Parse(string(saved))
	if err != nil {
		return usage.Errorf("%s: %w", path, err)
	}
	j.start, j.shape = nil, models.Config{}
	return cmp.Or(applyConfig(f.set, path, documents, hostSettings), f.validate())
}
