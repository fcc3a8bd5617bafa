package engine

import (
	"log/slog"
	"time"

	"goyolox/allreduce"
	"goyolox/augment"
	"goyolox/engine/hardware"
	"goyolox/engine/input"
	"goyolox/internal/run/setting"
)

// AutoBatch is the batch size that leaves the choice to the device.
const AutoBatch = setting.Auto

// Settings describe a training run. The defaults are upstream's recipe for COCO.
//
// On a resume, those that are not set come from the checkpoint, and those tagged as fixed must not differ from it.
type Settings struct {
	// Data is a folder, an annotation file, a data.yaml, or a shard pattern or URL.
	// The default is upstream's: COCO in $YOLOX_DATADIR, or datasets/COCO.
	Data string `setting:"saved,path"`
	// Val is the same for validation data, or "none". The default is Data's own, else a tenth held out.
	Val *string `setting:"saved,path" rule:"the dataset's own, else a tenth held out"`
	// Images is the folder in which the images' names resolve. By default it is looked for.
	Images *string `setting:"saved,path"`
	// AddData, MergeClasses and KeepClasses are as in data.Edits.
	AddData      []string `setting:"saved" form:"PATH"`
	MergeClasses []string `setting:"saved" form:"NEW=A,B"`
	KeepClasses  []string `setting:"saved" form:"A,B"`
	// Encoding is that of label files that do not declare one, such as gbk.
	Encoding string `setting:"saved" form:"NAME"`
	// Unlabelled says what becomes of images that have no label file, as in data.Config.
	Unlabelled string `setting:"saved" default:"auto" choices:"auto,background,skip"`
	// RawRange takes 16-bit images to 8 bits, and is saved with the weights. The default is that of Weights, else chosen from the images.
	RawRange input.RawRange `setting:"fixed" form:"MIN,MAX|auto|off" rule:"the checkpoint's, else auto"`
	// NumClasses, if set, is checked against the dataset.
	NumClasses int

	// Model is nano, tiny, s, m, l or x. The default is what Weights holds, else s.
	Model string `setting:"fixed" rule:"what the weights hold, else s"`
	// Weights to fine-tune: a file, a URL, or "coco" for the official ones. With none, the run starts from scratch.
	Weights string `setting:"saved,path"`
	// Classes names those of Weights in order, for a file that does not. The one name "coco" stands for COCO's 80.
	// A class that the dataset also has then keeps what it has learnt.
	Classes []string `setting:"saved" form:"A,B"`
	// Size is the input size. The default is that of Weights, else the model's; for Finetune it is AutoSize.
	Size input.Size `setting:"fixed" form:"N|HxW|auto" rule:"the checkpoint's, else the model's"`
	// Multiscale is how the size varies. The default is the model's range, scaled to Size.
	Multiscale *input.Multiscale `setting:"fixed" form:"N|DOWN,UP" rule:"the model's range"`

	// Tiling has the model learn from tiles of large images. An epoch then covers about each image's area once.
	input.Tiling

	// Out is the run's folder. The default is runs/MODEL.
	Out string `rule:"runs/MODEL"`
	// Resume continues the run in Out, or starts it if it has no checkpoint yet.
	Resume bool

	// Batch is the number of images in a step, over all ranks, or AutoBatch.
	Batch int `setting:"fixed,auto" default:"64" range:"1,1048576"`
	// Accumulate is gradient accumulation: the number of passes in a step, for a batch that does not fit at once.
	Accumulate int `setting:"fixed" default:"1" range:"1,"`
	// Epochs is the length of the run.
	Epochs int `setting:"fixed" default:"300" range:"1,1e6"`
	// StepsPerEpoch, if set, is the length of an epoch. The default is the steps that show each image once.
	StepsPerEpoch int `setting:"fixed" earlier:"0" range:"0," rule:"what shows each image once"`
	// Time, if set, chooses the length of a new run so that it ends within that time, and at most Epochs if those are set.
	// It is the length that is saved: as Epochs, StepsPerEpoch and CloseAfter. If it is short, Finetune also lowers a Size that it chose.
	Time time.Duration `setting:"agreed" range:"0,"`
	// Patience is early stopping: the number of evaluations with no better AP after which the run goes to its no-aug phase. 0 is off.
	Patience *int `setting:"saved,agreed" default:"0" range:"0,"`
	// CloseAfter, if set, is the epoch after which the run does so in any case.
	CloseAfter int `setting:"fixed" earlier:"0" range:"0,1e6"`
	// WarmupEpochs have a rising rate. The default is a tenth of the run, up to 5.
	WarmupEpochs *int `setting:"fixed" rule:"a tenth of the run, up to 5"`
	// WarmupSteps add to them.
	WarmupSteps *int `setting:"fixed" default:"0" earlier:"0" range:"0,"`
	// NoAugEpochs end the run, with no mosaic or jitter and with the L1 loss. The default is a fifth of the run, up to 15.
	NoAugEpochs *int `setting:"fixed" rule:"a fifth of the run, up to 15"`
	// L1 says when the L1 loss is added: in those epochs, or always.
	L1 string `setting:"fixed" default:"late" earlier:"late" choices:"late,always"`
	// Schedule is how the rate rises and falls: as upstream's does, or in straight lines, to 0 at the end.
	// With Muon the default is linear.
	Schedule string `setting:"fixed" default:"cosine" earlier:"cosine" choices:"cosine,linear"`
	// Optimizer is SGD with Nesterov momentum, AdamW or Muon.
	Optimizer string `setting:"fixed" default:"sgd" earlier:"sgd" choices:"sgd,adamw,muon"`
	// LR is the peak learning rate. The default is LRPerImage x Batch, and that is 0.01/64 for SGD.
	// For AdamW it is 0.001 x sqrt(Batch/8), up to 0.004. For Muon it is 0.45 of that, or 0.01 with no Weights to start from.
	LR *float64 `setting:"fixed" range:"0,1e38" rule:"0.01 x batch/64; adamw 0.001 x sqrt(batch/8), up to 0.004; muon 0.45 of that, or 0.01 from scratch"`
	// LRPerImage is upstream's basic_lr_per_img. It counts only where LR is not set.
	LRPerImage *float64 `default:"0.00015625" range:"0,1"`
	// WeightDecay applies to the convolutions' weights. For AdamW and Muon the default is 0.05.
	WeightDecay *float64 `setting:"fixed" default:"0.0005" range:"0,"`
	// MuonStep is about the root mean square of the step of a convolution's weights with Muon, in units of LR.
	// The default is 0.4 from scratch, and 1.15 from Weights.
	MuonStep float64 `setting:"fixed" default:"0.4" earlier:"0.4" range:"0.001,100"`
	// BNMomentum is a batch's share in BatchNorm's running statistics.
	BNMomentum float64 `setting:"fixed" default:"0.03" earlier:"0.03" range:"0.0001,1"`
	// EMA is the decay of the weights' moving average. 0 turns it off.
	// With Muon, it and EMARamp are chosen to average over a twelfth of the run.
	EMA *float64 `setting:"fixed" default:"0.9998" range:"0,1"`
	// EMARamp is the number of steps over which that decay rises from 0, as 1 - exp(-step/EMARamp).
	EMARamp int `setting:"fixed" default:"2000" earlier:"2000" range:"1,"`
	// Freeze is the part that keeps its weights and statistics.
	Freeze string `setting:"fixed" default:"none" choices:"none,backbone"`
	// Seed decides the first weights, the order and the augmentation.
	Seed *uint64 `setting:"fixed" default:"0"`

	Augmentation
	// Cache says whether to keep decoded images in memory.
	Cache string `setting:"saved" default:"off" on:"ram" choices:"off,ram"`
	// Render is where the samples get their pixels, which are the same either way.
	// auto is the device if that is a GPU with room for the pictures, unless Blur is set.
	Render string `setting:"host" default:"auto" choices:"auto,host,device"`

	// MaxSteps, if set, saves and ends the run after that step, without changing the schedule.
	MaxSteps int `setting:"agreed" range:"0,"`
	// Progress says what Log gets: upstream's line every LogEvery steps and each evaluation in full, or one line an epoch.
	// The log in the run's folder has both.
	Progress string `setting:"saved" default:"steps" choices:"steps,epochs"`
	// LogEvery is the number of steps between lines of the log and of metrics.jsonl.
	LogEvery int `setting:"saved" default:"10" range:"1,"`
	// EvalEvery is the number of epochs between evaluations. With 0, only the last is evaluated.
	EvalEvery *int `setting:"saved,agreed" default:"10" range:"0,"`
	// Best says which weights become best.safetensors: the later, unless earlier ones lead by more than the noise
	// of the validation images; or simply those with the highest AP.
	Best string `setting:"saved,agreed" default:"later" earlier:"highest" choices:"later,highest"`
	// ScoreStart says whether to score Weights before step 1, if they have the dataset's classes by name. They can then be the best.
	ScoreStart *bool `setting:"saved,agreed" default:"false"`
	// ScoreTest says whether to score the best weights on the dataset's test split, if it has one, once the run has ended.
	ScoreTest *bool `setting:"saved,agreed" default:"false"`
	// SaveEvery is the time between checkpoints.
	SaveEvery *time.Duration `setting:"saved" default:"10m0s" range:"0,"`
	// MaxBadShare is the share of the training images, and of the validation images, that may be unreadable.
	MaxBadShare *float64 `setting:"saved,agreed" default:"0.1" range:"0,1"`
	// MaxSkips is the number of non-finite steps in a row that stops the run.
	MaxSkips int `setting:"saved,agreed" default:"50" range:"1,"`

	// Conf, NMS and MaxDets are for evaluation, as in evaluate.Options.
	Conf    *float64 `setting:"fixed" default:"0.001" range:"0,1"`
	NMS     *float64 `setting:"fixed" default:"0.65" range:"0,1"`
	MaxDets int      `setting:"fixed,auto" default:"auto" range:"1,"`

	hardware.Hardware
	// SkipDoctor leaves out the check of the ops on a GPU, driver and cuDNN that are new to this machine.
	SkipDoctor bool

	// Group is the job of which this process is a rank, or nil. All its ranks call Train, with the same settings.
	// An error on one aborts the group, so that none of the others waits for it.
	Group allreduce.Group `setting:"-"`
	// Collective is how GPUs sum their gradients. auto is NCCL where it can be used.
	Collective string `default:"auto" choices:"auto,nccl,ring"`
	// Timeout is how long one of NCCL's sums may take. It is never under ten minutes.
	Timeout time.Duration

	// Log gets what the run has to say, which also goes to its folder. It may be nil.
	Log *slog.Logger `setting:"-"`
}

// Augmentation says how training images are varied. The defaults are upstream's for the model.
type Augmentation struct {
	// Augment, if "none", turns off each kind whose probability is not set.
	Augment string `setting:"fixed" default:"default" choices:"default,none"`

	// These are probabilities. Mixup applies to mosaics only.
	Mosaic, Mixup, HSV, Flip, Dropout, Blur, Contrast, Gamma *float64 `setting:"fixed"`

	// These bound a mosaic's warp, either way: two angles in degrees, and a share of its side.
	Degrees, Shear, Translate *float64 `setting:"fixed"`
	// Scale bounds a mosaic's zoom.
	Scale *input.Range `setting:"fixed" form:"MIN,MAX"`
	// Jitter is the share by which a sample that is no mosaic is zoomed, either way. Unless it is 0, the image is also moved.
	Jitter *float64 `setting:"fixed" earlier:"0"`
}

// Recipe gives the values in the form that package augment takes. Those that are not set are 0: see [Settings.WithDefaults].
func (a Augmentation) Recipe() augment.Recipe {
	return augment.Recipe{
		Mosaic: valueOf(a.Mosaic), Mixup: valueOf(a.Mixup), HSV: valueOf(a.HSV), Flip: valueOf(a.Flip),
		Dropout: valueOf(a.Dropout), Blur: valueOf(a.Blur), Contrast: valueOf(a.Contrast), Gamma: valueOf(a.Gamma),
		Degrees: valueOf(a.Degrees), Shear: valueOf(a.Shear), Translate: valueOf(a.Translate),
		ScaleMin: valueOf(a.Scale).Min, ScaleMax: valueOf(a.Scale).Max, Jitter: valueOf(a.Jitter),
	}
}

// Validate checks the settings as far as is possible without reading the dataset or the weights.
func (s Settings) Validate() error {
	setting.SetDefaults(&s)
	s.Augmentation.setDefaults(largeModelRecipe)
	if err := setting.Validate(&s); err != nil {
		return err
	}
	epochs := float64(s.Epochs)
	if err := setting.CheckRange(setting.Label("WarmupEpochs"), float64(valueOf(s.WarmupEpochs)), 0, epochs); err != nil {
		return err
	}
	if err := setting.CheckRange(setting.Label("NoAugEpochs"), float64(valueOf(s.NoAugEpochs)), 0, epochs); err != nil {
		return err
	}
	if s.Render == RenderDevice && s.Recipe().NeedsHost() {
		return setting.Errorf("{Render} device cannot blur; use {Render} host, or {Blur} 0")
	}
	return s.Recipe().Validate()
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
