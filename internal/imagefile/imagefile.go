// Package imagefile decodes image files to the upright pixels that OpenCV's imread gives.
// Formats are told by content, never by name.
package imagefile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/png"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"

	"goyolox/internal/sample"
)

const (
	// MaxPixels is the size of the largest image that is decoded.
	MaxPixels = 1 << 28
	// MaxBytes is the size of the largest image file that is read.
	MaxBytes = 1 << 30
)

// Info is what a file's header says.
type Info struct {
	Format        string // jpeg, png, webp, bmp, tiff or gif
	Width, Height int    // upright, at full size
	Orientation   Orientation
}

// Decoded is a file's pixels. Image is smaller than Info says if the decoder reduced it.
type Decoded struct {
	Image sample.Image
	Info
}

// codec is a format that Go decodes. JPEG has its own path.
type codec struct {
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
	exif   func(*io.SectionReader) *io.SectionReader // finds the TIFF structure that holds the orientation
}

var codecs = map[string]codec{
	"png":  {png.DecodeConfig, png.Decode, pngExif},
	"webp": {webp.DecodeConfig, webp.Decode, webpExif},
	"tiff": {tiff.DecodeConfig, tiff.Decode, func(file *io.SectionReader) *io.SectionReader { return file }},
	"bmp":  {bmp.DecodeConfig, bmp.Decode, nil},
	"gif":  {gif.DecodeConfig, gif.Decode, nil},
}

// extensions includes formats that are refused, so that such files are reported and not passed over.
var extensions = []string{
	".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".heic", ".heif", ".avif",
}

// HasExtension reports whether a file found in a folder is named like an image.
func HasExtension(name string) bool {
	return slices.Contains(extensions, strings.ToLower(path.Ext(name)))
}

// Decode decodes a whole file. With a non-zero atLeast it may reduce a JPEG by 2, 4 or 8,
// as long as fitting the result into atLeast does not enlarge it. Any error means that the content is unusable.
func Decode(content []byte, atLeast sample.Size) (d Decoded, err error) {
	defer recoverDamage(&err)
	if d.Info, err = Probe(bytes.NewReader(content), int64(len(content))); err != nil {
		return Decoded{}, err
	}
	if d.Format == "jpeg" {
		d.Image, err = decodeJPEG(content, reduction(d.Info, atLeast))
	} else {
		var img image.Image
		if img, err = codecs[d.Format].decode(bytes.NewReader(content)); err == nil {
			d.Image = toBGRX(img, d.Format)
		}
	}
	if err != nil {
		return Decoded{}, explain(d.Format, err)
	}
	if d.Format == "gif" { // a first frame may be smaller than its canvas
		d.Width, d.Height = d.Image.Width, d.Image.Height
	}
	if len(d.Image.Pix) == 0 {
		return Decoded{}, errors.New("the image has no pixels")
	}
	d.Image = d.Orientation.upright(d.Image)
	return d, nil
}

// Probe reads only the header of a file of that many bytes.
func Probe(r io.ReaderAt, size int64) (info Info, err error) {
	defer recoverDamage(&err)
	file := io.NewSectionReader(r, 0, size)
	if info.Format, err = sniff(file); err != nil {
		return Info{}, err
	}
	var exif *io.SectionReader
	if info.Format == "jpeg" {
		var header jpegHeader
		header, err = readJPEGHeader(file)
		info.Width, info.Height, exif = header.width, header.height, header.exif
	} else {
		c := codecs[info.Format]
		var stream io.Reader = file // TIFF seeks
		if info.Format != "tiff" {
			stream = bufio.NewReader(file)
		}
		var config image.Config
		if config, err = c.config(stream); err == nil && c.exif != nil {
			exif = c.exif(file)
		}
		info.Width, info.Height = config.Width, config.Height
	}
	switch {
	case err != nil:
		return Info{}, explain(info.Format, err)
	case info.Width < 1 || info.Height < 1:
		return Info{}, fmt.Errorf("the image is %dx%d pixels", info.Width, info.Height)
	case info.Width > MaxPixels/info.Height:
		return Info{}, fmt.Errorf("%dx%d is over the limit of %d megapixels: cut the image into tiles",
			info.Width, info.Height, MaxPixels/1_000_000)
	}
	if info.Orientation = readOrientation(exif); info.Orientation.Transposes() {
		info.Width, info.Height = info.Height, info.Width
	}
	return info, nil
}

// ProbeFile is Probe for a file on disk.
func ProbeFile(path string) (Info, error) {
	f, size, err := open(path)
	if err != nil {
		return Info{}, err
	}
	defer f.Close()
	return Probe(f, size)
}

// ReadFile is os.ReadFile for regular files of at most MaxBytes.
// Its error is an *os.PathError unless the file is of another kind or size.
func ReadFile(path string) ([]byte, error) {
	f, size, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content := make([]byte, size)
	_, err = io.ReadFull(f, content)
	return content, err
}

func open(path string) (*os.File, int64, error) {
	stat, err := os.Stat(path) // first, because opening a pipe would block
	switch {
	case err != nil:
		return nil, 0, err
	case !stat.Mode().IsRegular():
		return nil, 0, errors.New("not a regular file")
	case stat.Size() > MaxBytes:
		return nil, 0, fmt.Errorf("the file is over the limit of %d GiB", MaxBytes>>30)
	}
	f, err := os.Open(path)
	return f, stat.Size(), err
}

func sniff(file *io.SectionReader) (string, error) {
	var buf [32]byte
	n, err := file.ReadAt(buf[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	has := func(offset int, magics ...string) bool {
		return offset <= n && slices.ContainsFunc(magics, func(m string) bool { return bytes.HasPrefix(buf[offset:n], []byte(m)) })
	}
	switch {
	case n == 0:
		return "", errors.New("the file is empty")
	case has(0, "\xff\xd8\xff"):
		return "jpeg", nil
	case has(0, "\x89PNG\r\n\x1a\n"):
		return "png", nil
	case has(0, "RIFF") && has(8, "WEBP"):
		return "webp", nil
	case has(0, "II*\x00", "MM\x00*"):
		return "tiff", nil
	case has(0, "BM"):
		return "bmp", nil
	case has(0, "GIF87a", "GIF89a"):
		return "gif", nil
	case has(4, "ftyphei", "ftyphev", "ftypmif1", "ftypmsf1"):
		return "", errors.New("HEIC is not supported: convert it to JPEG, for example with `heif-convert` or `magick mogrify -format jpg *.heic`")
	case has(4, "ftypavi"):
		return "", errors.New("AVIF is not supported: convert it to JPEG, for example with `magick mogrify -format jpg *.avif`")
	case has(0, "version https://git-lfs"):
		return "", errors.New("this is a Git LFS pointer and not the image: run `git lfs pull`")
	}
	return "", errors.New("not a JPEG, PNG, WebP, BMP, TIFF or GIF image")
}

func explain(format string, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the %s file is truncated", strings.ToUpper(format))
	}
	return fmt.Errorf("cannot decode the %s file: %w", strings.ToUpper(format), err)
}

// recoverDamage keeps a decoder's panic on a damaged file from ending the run.
func recoverDamage(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the file is damaged: %v", p)
	}
}
