// Package textfile reads text and numbers as editors, spreadsheets and other systems save them.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf16 "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/unicode/norm"
)

// MaxBytes is the size of the largest file that is read whole.
const MaxBytes = 1 << 30

// File is an open file whose Unicode encoding has been made UTF-8, without a byte-order mark.
type File struct {
	io.Reader
	io.Closer
}

// Open opens a regular file of at most limit bytes.
func Open(path string, limit int64) (File, error) {
	stat, err := os.Stat(path) // first, because opening a pipe would block
	switch {
	case err != nil:
		return File{}, err
	case !stat.Mode().IsRegular():
		return File{}, fmt.Errorf("%s is not a regular file", path)
	case stat.Size() > limit:
		return File{}, fmt.Errorf("%s is over the limit of %d MiB for such a file", path, limit>>20)
	}
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	return File{toUTF8(f), f}, nil
}

func toUTF8(r io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(r, 512)
	head, _ := buffered.Peek(4)
	var from encoding.Encoding
	switch starts := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }; {
	case starts("\xef\xbb\xbf"):
		_, _ = buffered.Discard(3)
		return buffered
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		from = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case starts("\xff\xfe"), len(head) > 1 && head[0] != 0 && head[1] == 0:
		from = utf16.UTF16(utf16.LittleEndian, utf16.UseBOM)
	case starts("\xfe\xff"), len(head) > 1 && head[0] == 0 && head[1] != 0:
		from = utf16.UTF16(utf16.BigEndian, utf16.UseBOM)
	default:
		return buffered
	}
	return from.NewDecoder().Reader(buffered)
}

// Read returns a whole file. Bytes that are in no Unicode encoding are left as they are: see Repair.
func Read(path string) (string, error) {
	f, err := Open(path, MaxBytes)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(f)
	return string(content), err
}

// Repair reads text that is not UTF-8 as Windows-1252, and reports whether it had to guess so.
func Repair(text string) (_ string, guessed bool) {
	if utf8.ValidString(text) {
		return text, false
	}
	text, _ = charmap.Windows1252.NewDecoder().String(text) // every byte has a character
	return text, true
}

// Line is a line that is not blank, trimmed.
type Line struct {
	Number int // from 1
	Text   string
}

var newlines = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// Lines splits text at any kind of line ending.
func Lines(text string) []Line {
	if strings.Contains(text, "\r") {
		text = newlines.Replace(text)
	}
	var lines []Line
	number := 0
	for line := range strings.SplitSeq(text, "\n") {
		number++
		if line = Trim(line); line != "" {
			lines = append(lines, Line{number, line})
		}
	}
	return lines
}

// Trim removes white space, and what concatenation and copying leave at the ends of text unseen.
func Trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' || r == '\x1a'
	})
}

// Unquote removes one pair of quotes around text.
func Unquote(text string) string {
	if n := len(text); n >= 2 && (text[0] == '"' || text[0] == '\'') && strings.IndexByte(text[1:], text[0]) == n-2 {
		return text[1 : n-1]
	}
	return text
}

// Name is the form in which class names are compared: trimmed, with accents composed.
func Name(text string) string { return norm.NFC.String(Trim(text)) }

// Fields splits a row of numbers at white space, semicolons or bars, or else at commas.
// Where another separator is in use, a comma within a field is left for Number to read as a decimal mark.
func Fields(row string) []string {
	fields := strings.FieldsFunc(row, func(r rune) bool { return unicode.IsSpace(r) || r == ';' || r == '|' })
	if strings.Contains(row, ",") && (len(fields) == 1 || strings.Contains(row, ".")) {
		fields = strings.FieldsFunc(strings.Join(fields, ","), func(r rune) bool { return r == ',' })
	}
	kept := fields[:0]
	for _, field := range fields {
		if field = Unquote(strings.Trim(field, ",")); field != "" {
			kept = append(kept, field)
		}
	}
	return kept
}

// Number reads a finite number, with a decimal point or a decimal comma.
// It refuses the likes of 1,234, where the comma may as well group thousands.
func Number(text string) (float64, error) {
	plain := strings.Replace(Trim(text), "\u2212", "-", 1)
	if plain == "" {
		return 0, errors.New("a number is missing")
	}
	if whole, fraction, comma := strings.Cut(plain, ","); comma {
		if digits := strings.TrimLeft(whole, "+-0"); len(fraction) == 3 && len(digits) >= 1 && len(digits) <= 3 {
			return 0, fmt.Errorf("%q may be a decimal or have its thousands grouped: write it with a point, or without the comma", text)
		}
		plain = whole + "." + fraction
	}
	value, err := strconv.ParseFloat(plain, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("%.40q is not a number", text)
	}
	return value, nil
}
