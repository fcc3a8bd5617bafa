package formats

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"

	"goyolox/internal/textfile"
)

// The root elements of the two XML formats.
const (
	VOCRoot  = "annotation"
	CVATRoot = "annotations"
)

// XMLRoot returns the name of a file's root element, or "".
func XMLRoot(file string) string {
	f, err := textfile.Open(file, math.MaxInt64)
	if err != nil {
		return ""
	}
	defer f.Close()
	root, _ := newXMLFile(f).root()
	return root.Name.Local
}

// xmlFile decodes XML in its declared encoding, with names in lower case and without their namespaces.
type xmlFile struct {
	*xml.Decoder
	raw      *xml.Decoder
	repaired repairer
}

var declaredEncoding = regexp.MustCompile(`^\s*<\?xml[^>]*encoding\s*=\s*["']([\w-]+)`)

func newXMLFile(r io.Reader) *xmlFile {
	f := &xmlFile{}
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(200)
	var decode transform.Transformer = &f.repaired
	// textfile has dealt with the Unicode encodings, whatever the declaration says.
	if match := declaredEncoding.FindSubmatch(head); match != nil && !strings.HasPrefix(strings.ToLower(string(match[1])), "utf") {
		if encoding, err := htmlindex.Get(string(match[1])); err == nil {
			decode = encoding.NewDecoder()
		}
	}
	f.raw = xml.NewDecoder(transform.NewReader(buffered, decode))
	f.raw.Strict = false // scripts write a bare & into paths
	f.raw.Entity = xml.HTMLEntity
	f.raw.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	f.Decoder = xml.NewTokenDecoder(lowerCase{f.raw})
	return f
}

func (f *xmlFile) line() int {
	line, _ := f.raw.InputPos()
	return line
}

func (f *xmlFile) root() (xml.StartElement, error) {
	for {
		token, err := f.Token()
		if errors.Is(err, io.EOF) {
			return xml.StartElement{}, errors.New("the file is empty, or is not XML")
		} else if err != nil {
			return xml.StartElement{}, f.explain(err)
		}
		if start, ok := token.(xml.StartElement); ok {
			return start, nil
		}
	}
}

// children calls visit for each child of the element just begun. visit must decode or skip the child.
func (f *xmlFile) children(visit func(child *xml.StartElement) error) error {
	for {
		token, err := f.Token()
		if err != nil {
			return f.explain(err)
		}
		switch t := token.(type) {
		case xml.EndElement:
			return nil
		case xml.StartElement:
			if err := visit(&t); err != nil {
				return f.explain(err)
			}
		}
	}
}

// end fails if another element follows the root, as when two files were joined.
func (f *xmlFile) end() error {
	if next, err := f.root(); err == nil {
		return fmt.Errorf("line %d: a second <%s> follows the first: keep one to a file", f.line(), next.Name.Local)
	}
	return nil
}

func (f *xmlFile) explain(err error) error {
	if syntax := (*xml.SyntaxError)(nil); errors.As(err, &syntax) {
		return fmt.Errorf("line %d: the XML is damaged or cut short: %s", f.line(), syntax.Msg)
	}
	return err
}

// lowerCase passes on raw tokens, so that the decoder above it checks strictly that elements are closed.
type lowerCase struct{ *xml.Decoder }

func (l lowerCase) Token() (xml.Token, error) {
	token, err := l.RawToken()
	switch t := token.(type) {
	case xml.StartElement:
		t.Name = xml.Name{Local: strings.ToLower(t.Name.Local)}
		for i, attr := range t.Attr {
			t.Attr[i].Name = xml.Name{Local: strings.ToLower(attr.Name.Local)}
		}
		token = t
	case xml.EndElement:
		token = xml.EndElement{Name: xml.Name{Local: strings.ToLower(t.Name.Local)}}
	}
	return token, err
}

// repairer is textfile.Repair for a stream. labelImg writes paths in the system's code page under no declaration.
type repairer struct {
	transform.NopResetter
	guessed bool
}

func (r *repairer) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if !atEOF && !utf8.FullRune(src[read:]) {
			return written, read, transform.ErrShortSrc
		}
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		c, size := utf8.DecodeRune(src[read:])
		if c == utf8.RuneError && size == 1 {
			c, r.guessed = charmap.Windows1252.DecodeByte(src[read]), true
		}
		written, read = written+utf8.EncodeRune(dst[written:], c), read+size
	}
	return written, read, nil
}
