package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	linkPattern    = regexp.MustCompile(`\]\(([^)\s#:]*)(?:#([^)\s]*))?\)`) // no colon, so no URL
	headingPattern = regexp.MustCompile(`^#+ (.*)`)
	notInAnchor    = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestRelativeLinksResolve(t *testing.T) {
	eachPage(t, func(t *testing.T, p page) {
		for _, link := range linkPattern.FindAllStringSubmatch(strings.Join(p.prose, "\n"), -1) {
			target, anchor := p.path, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(p.path), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("there is no %s", link[1])
			} else if anchor != "" && !slices.Contains(anchors(readPage(t, target)), anchor) {
				t.Errorf("%s has no heading #%s", filepath.Base(target), anchor)
			}
		}
	})
}

// anchors names a page's headings as GitHub does.
func anchors(p page) (names []string) {
	for _, line := range p.prose {
		if heading := headingPattern.FindStringSubmatch(line); heading != nil {
			names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
		}
	}
	return names
}
