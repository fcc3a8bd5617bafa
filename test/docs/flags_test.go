package docs

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"goyolox/internal/testutil/testenv"
	"goyolox/test/command"
)

var update = flag.Bool("update", false, "rewrite docs/flags.md")

const flagsIntroduction = "# Commands and flags\n\n" +
	"<!-- Generated from the commands' help by `make flags`. Do not edit. -->\n\n" +
	"Every command takes `--help`, and `--json` to print its result as [one JSON object](formats.md#--json).\n" +
	"An underscore in a flag is the same as a hyphen.\n\n"

func TestFlagsPageIsCurrent(t *testing.T) {
	path, want := filepath.Join(testenv.Root(t), "docs", "flags.md"), flagsPage(t)
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if read(t, path) != want {
		t.Error("docs/flags.md is stale: run make flags")
	}
}

func TestHelpExplainsAutoOnlyWhereAFlagTakesIt(t *testing.T) {
	explainsAuto := regexp.MustCompile(`\bauto \w`)
	for _, h := range readHelp(t) {
		for _, f := range h.flags {
			if explainsAuto.MatchString(f.meaning) && !strings.Contains(f.usage, "auto") {
				t.Errorf("%s %s does not take auto, but its help says: %s", h.name, f.usage, f.meaning)
			}
		}
	}
}

// flagsPage describes each flag once, under the first command that has it.
func flagsPage(t *testing.T) string {
	commands := readHelp(t)[1:]
	slices.SortStableFunc(commands, func(a, b help) int { return place(a.name) - place(b.name) })

	var links []string
	var sections strings.Builder
	describedBy := map[string]string{}
	for _, h := range commands {
		links = append(links, link(h.name))
		fmt.Fprintf(&sections, "\n## %s\n\n%s\n", h.name, h.description)
		if h.examples != "" {
			fmt.Fprintf(&sections, "\n```sh\n%s\n```\n", h.examples)
		}
		writeFlags(&sections, h, describedBy)
	}
	return flagsIntroduction + strings.Join(links, ", ") + "\n" + sections.String()
}

// place puts the commands in the order in which people meet them.
func place(name string) int {
	first := []string{"train", "finetune", "check", "eval", "compare", "predict", "export", "pack"}
	if i := slices.Index(first, name); i >= 0 {
		return i
	}
	return len(first)
}

func link(name string) string {
	return fmt.Sprintf("[`%s`](#%s)", name, strings.ReplaceAll(name, " ", "-"))
}

// writeFlags writes a table of the command's new flags, and only names those that are described already.
func writeFlags(page *strings.Builder, h help, describedBy map[string]string) {
	const hasDefault = " has a default"
	var rows []string
	var shared, defaults flagGroups // by the command that describes them, and by their default here
	for _, f := range h.flags {
		meaning, itsDefault := splitDefault(f.meaning)
		key := f.longName() + " " + meaning
		if itsDefault == "" && describedBy[key+hasDefault] != "" {
			itsDefault = " (default 0)" // which help leaves out
		}
		switch {
		case describedBy[key] == "":
			describedBy[key], describedBy[key+itsDefault] = h.name, h.name
			if itsDefault != "" {
				describedBy[key+hasDefault] = h.name
			}
			rows = append(rows, fmt.Sprintf("| `%s` | %s |", cell(f.usage), cell(f.meaning)))
		case describedBy[key+itsDefault] == "":
			describedBy[key+itsDefault] = h.name
			defaults.add(strings.TrimSpace(defaultWord.ReplaceAllString(itsDefault, "$1")), f)
		default:
			shared.add(describedBy[key+itsDefault], f)
		}
	}
	if len(rows) > 0 {
		fmt.Fprintf(page, "\n| Flag | Meaning |\n|---|---|\n%s\n", strings.Join(rows, "\n"))
	}
	for _, g := range shared {
		if g.name != "train" || !takesTrainFlags.MatchString(h.description) {
			fmt.Fprintf(page, "\nAs for %s: %s.\n", link(g.name), strings.Join(g.flags, ", "))
		}
	}
	if len(defaults) > 0 {
		page.WriteString("\nWith other defaults:\n\n")
	}
	for _, g := range defaults {
		fmt.Fprintf(page, "- %s: %s\n", strings.Join(g.flags, ", "), g.name)
	}
}

type flagGroup struct {
	name  string
	flags []string
}

// flagGroups are in the order of their first flags.
type flagGroups []flagGroup

func (groups *flagGroups) add(name string, f flagHelp) {
	i := slices.IndexFunc(*groups, func(g flagGroup) bool { return g.name == name })
	if i < 0 {
		i = len(*groups)
		*groups = append(*groups, flagGroup{name: name})
	}
	(*groups)[i].flags = append((*groups)[i].flags, "`"+f.longName()+"`")
}

var (
	defaultWord = regexp.MustCompile(`^ \(default:?(.*)\)$`)
	longFlag    = regexp.MustCompile(`--[\w-]+`)

	takesTrainFlags = regexp.MustCompile(`the flags of train|the same flags`)
)

// splitDefault cuts "length of the run (default 300)" before its parenthesis.
func splitDefault(text string) (meaning, itsDefault string) {
	if i := strings.Index(text, " (default"); i >= 0 {
		return text[:i], text[i:]
	}
	return text, ""
}

type flagHelp struct{ usage, meaning string }

func (f flagHelp) longName() string { return longFlag.FindString(f.usage) }

// help is what cobra prints of one command.
type help struct {
	name, description, examples string
	flags                       []flagHelp
}

var twoColumns = regexp.MustCompile(`(?m)^(\S.*?)(?: {2,}| (?:$))(.*)$`)

// readHelp returns the help of a command, followed by that of all those under it.
func readHelp(t *testing.T, path ...string) []help {
	text := command.Run(t, path, "--help").Out()
	if strings.Contains(text, "--help-all") {
		text = command.Run(t, path, "--help-all").Out()
	}
	description, _, _ := strings.Cut(text, "\n\nUsage:")
	all := []help{{
		name: strings.Join(path, " "), description: strings.TrimSuffix(description, ".") + ".",
		examples: section(text, "Examples"),
	}}
	for _, row := range twoColumns.FindAllStringSubmatch(section(text, "Flags"), -1) {
		if row[1] != "-h, --help" {
			all[0].flags = append(all[0].flags, flagHelp{row[1], row[2]})
		}
	}
	for line := range strings.Lines(section(text, "Available Commands")) {
		if name, _, _ := strings.Cut(line, " "); name != "help" && name != "completion" {
			all = append(all, readHelp(t, append(slices.Clip(path), name)...)...)
		}
	}
	return all
}

// section returns the indented lines under a title, without their indent.
func section(text, title string) string {
	_, rest, _ := strings.Cut(text, "\n"+title+":\n")
	var lines []string
	for line := range strings.Lines(rest) {
		if !strings.HasPrefix(line, " ") {
			break
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }
