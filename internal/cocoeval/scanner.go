package cocoeval

import (
	"bytes"
	"strconv"
)

// record is one entry of a results file, with its ids as JSON text.
type record struct {
	image, category []byte
	box             [4]float64
	score           float64
}

// scanner reads the plain records that nearly every results file consists of, several times faster than
// encoding/json, and hands that package all the others.
type scanner struct {
	text []byte
	at   int
}

func (s *scanner) record() (record, error) {
	s.skipSpace()
	start := s.at
	if r, ok := s.plainRecord(); ok {
		return r, nil
	}
	r, length, err := decodeRecord(s.text[start:])
	s.at = start + length
	return r, err
}

// plainRecord reads an object that has the four fields, in any order, and no others.
func (s *scanner) plainRecord() (r record, ok bool) {
	var hasBox, hasScore bool
	for _, opener := range []byte("{,,,") {
		if !s.accept(opener) {
			return r, false
		}
		key := s.plainString()
		if !s.accept(':') {
			return r, false
		}
		switch string(key) {
		case `"image_id"`:
			r.image = s.id()
		case `"category_id"`:
			r.category = s.id()
		case `"score"`:
			hasScore = s.float(&r.score)
		case `"bbox"`:
			hasBox = true
			for i, opener := range []byte("[,,,") {
				hasBox = hasBox && s.accept(opener) && s.float(&r.box[i])
			}
			hasBox = hasBox && s.accept(']')
		}
	}
	return r, s.accept('}') && r.image != nil && r.category != nil && hasBox && hasScore
}

func (s *scanner) line() int { return 1 + bytes.Count(s.text[:s.at], []byte("\n")) }

func (s *scanner) peek() byte {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

func (s *scanner) skipSpace() {
	for c := s.peek(); c == ' ' || c == '\n' || c == '\r' || c == '\t'; c = s.peek() {
		s.at++
	}
}

// accept steps over c if it is the next token.
func (s *scanner) accept(c byte) bool {
	s.skipSpace()
	return s.step(c)
}

// step steps over c if it is the next byte.
func (s *scanner) step(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// plainString returns a string that has no escapes, with its quotes, or nil.
func (s *scanner) plainString() []byte {
	if !s.accept('"') {
		return nil
	}
	start := s.at - 1
	for c := s.peek(); c >= ' ' && c != '"' && c != '\\'; c = s.peek() {
		s.at++
	}
	if !s.step('"') {
		return nil
	}
	return s.text[start:s.at]
}

func (s *scanner) digits() bool {
	start := s.at
	for s.peek()-'0' < 10 {
		s.at++
	}
	return s.at > start
}

// number returns the text of a number, or nil.
func (s *scanner) number() []byte {
	s.skipSpace()
	start := s.at
	s.step('-')
	ok := s.step('0') || s.digits()
	if s.step('.') {
		ok = ok && s.digits()
	}
	if s.step('e') || s.step('E') {
		_ = s.step('-') || s.step('+')
		ok = ok && s.digits()
	}
	if !ok {
		return nil
	}
	return s.text[start:s.at]
}

func (s *scanner) id() []byte {
	if s.skipSpace(); s.peek() == '"' {
		return s.plainString()
	}
	return s.number()
}

func (s *scanner) float(into *float64) bool {
	var err error
	*into, err = strconv.ParseFloat(string(s.number()), 64)
	return err == nil
}
