package imagefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image/jpeg"
	"io"
	"slices"
	"strings"

	"goyolox/internal/sample"
)

var endOfImage = []byte{0xff, 0xd9}

// jpegHeader is what precedes the first scan.
type jpegHeader struct {
	width, height, components int // as stored
	exif                      *io.SectionReader
	scan                      int64 // offset of the first scan
}

func readJPEGHeader(file *io.SectionReader) (jpegHeader, error) {
	const app1, startOfScan = 0xe1, 0xda
	var h jpegHeader
	var b [10]byte // 0xff, marker, length; in a frame header then precision, height, width, components
	for at := int64(2); ; {
		if n, err := file.ReadAt(b[:], at); n < len(b) {
			return h, err
		}
		marker, length := b[1], int64(binary.BigEndian.Uint16(b[2:]))
		switch {
		case b[0] != 0xff || marker == 0xff || marker <= 0x01 || (marker >= 0xd0 && marker <= 0xd9):
			at++ // padding, stray bytes and markers without a segment
			continue
		case marker == startOfScan:
			if h.scan = at; h.components == 0 {
				return h, errors.New("it has no frame header")
			}
			return h, nil
		case marker == app1 && h.exif == nil && hasExifPrefix(file, at+4):
			h.exif = exifAt(file, at+4, length-2)
		case marker&0xf0 == 0xc0 && marker != 0xc4 && marker != 0xc8 && marker != 0xcc:
			if h.components != 0 {
				return h, errors.New("it has two frame headers")
			}
			h.height, h.width = int(binary.BigEndian.Uint16(b[5:])), int(binary.BigEndian.Uint16(b[7:]))
			h.components = int(b[9])
		}
		at += 2 + length
	}
}

// reduction is the largest divisor, of those that libjpeg-turbo is fast at, that leaves enough pixels.
func reduction(info Info, atLeast sample.Size) int {
	if atLeast.Width > 0 && atLeast.Height > 0 {
		for _, by := range []int{8, 4, 2} {
			if info.Width/by >= atLeast.Width || info.Height/by >= atLeast.Height {
				return by
			}
		}
	}
	return 1
}

func decodeJPEG(content []byte, reduce int) (sample.Image, error) {
	header, err := readJPEGHeader(io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))))
	if err != nil {
		return sample.Image{}, err
	}
	decode := decodeTurbo
	if !Turbo() {
		decode = decodeGo
	}
	if bytes.HasSuffix(content, endOfImage) || bytes.Contains(content[header.scan:], endOfImage) {
		img, _, err := decode(content, header, reduce)
		return img, err
	}
	// Some cameras leave out the end marker. Such a file is whole if it decodes cleanly once that is added.
	img, warned, err := decode(slices.Concat(content, endOfImage), header, reduce)
	if warned || err != nil {
		return sample.Image{}, io.ErrUnexpectedEOF
	}
	return img, nil
}

func decodeGo(content []byte, _ jpegHeader, _ int) (_ sample.Image, warned bool, err error) {
	img, err := jpeg.Decode(bytes.NewReader(content))
	if err != nil {
		return sample.Image{}, false, err
	}
	return toBGRX(img, "jpeg"), false, nil
}

// harmless lists libjpeg's warnings that lose no pixels. It cannot be a list of the harmful ones:
// TurboJPEG reports a fatal error as a warning when a warning came before it.
var harmless = []string{
	"extraneous bytes before marker", "Invalid SOS parameters for sequential JPEG", "unknown JFIF revision",
	"Unknown Adobe color transform", "Inconsistent progression sequence", "bad ICC marker",
}

func losesPixels(warning string) bool {
	return !slices.ContainsFunc(harmless, func(text string) bool { return strings.Contains(warning, text) })
}
