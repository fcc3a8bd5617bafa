package cli

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"goyolox/internal/usage"
	"goyolox/internal/yamlfile"
)

// applyConfigFile sets each flag that the command line has not from a YAML file whose keys are long flags.
func applyConfigFile(flags *pflag.FlagSet, path string) error {
	documents, err := yamlfile.Read(path)
	if err != nil {
		return usage.Errorf("--config: %w", err)
	}
	return applyConfig(flags, path, documents, nil)
}

// applyConfig is applyConfigFile for a file that has been parsed. It passes over the flags named in skip.
func applyConfig(flags *pflag.FlagSet, path string, documents []*yaml.Node, skip []string) error {
	pairs, err := pairsOf(path, documents)
	if err != nil {
		return err
	}
	lines := map[*pflag.Flag]int{}
	for pair := range slices.Chunk(pairs, 2) {
		key, value := pair[0], pair[1]
		f := flags.Lookup(strings.TrimPrefix(key.Value, "--"))
		switch {
		case f == nil && flags.Lookup(overrideKeys[key.Value]) != nil:
			return usage.Errorf("%s, line %d: %q is upstream's name; did you mean %s?", path, key.Line, key.Value, overrideKeys[key.Value])
		case f == nil || f.Name == "config" || f.Name == "help":
			return usage.Errorf("%s, line %d: unknown setting %q%s", path, key.Line, key.Value, suggest(key.Value, flagNames(flags), ""))
		case lines[f] != 0:
			return usage.Errorf("%s, line %d: %s is already set on line %d", path, key.Line, f.Name, lines[f])
		}
		lines[f] = key.Line
		if f.Changed || yamlfile.IsNull(value) || slices.Contains(skip, f.Name) {
			continue
		}
		text, err := flagText(f, value)
		if err == nil {
			err = f.Value.Set(text)
		}
		if f.Changed = true; err != nil {
			return usage.Errorf("%s, line %d: %s cannot be %q: %w", path, value.Line, f.Name, text, err)
		}
	}
	return nil
}

// pairsOf returns a YAML file's keys and values, in turn.
func pairsOf(path string, documents []*yaml.Node) (pairs []*yaml.Node, err error) {
	for _, top := range documents {
		if top.Kind != yaml.MappingNode {
			return nil, usage.Errorf("%s, line %d: expected lines such as `epochs: 100`", path, top.Line)
		}
		pairs = append(pairs, top.Content...)
	}
	return pairs, nil
}

// flagText turns a YAML value into the text that the flag would be given.
func flagText(f *pflag.Flag, value *yaml.Node) (string, error) {
	switch value.Kind {
	case yaml.AliasNode:
		return flagText(f, value.Alias)
	case yaml.MappingNode:
		return "a mapping", errors.New("settings are not nested")
	case yaml.SequenceNode:
		var items []string
		for _, item := range value.Content {
			items = append(items, item.Value)
		}
		return strings.Join(items, ","), nil
	}
	var on bool
	if f.NoOptDefVal != "" && value.Decode(&on) == nil { // a switch, which YAML lets be yes or off too
		if on {
			return f.NoOptDefVal, nil
		}
		return f.DefValue, nil
	}
	return value.Value, nil
}

// configHeading tells a run's config.yaml from one that the user wrote.
const configHeading = "# The settings of a goyolox run. Each resume writes this file anew.\n"

func isRunConfig(path string) bool {
	content, _ := os.ReadFile(path)
	return strings.HasPrefix(string(content), configHeading)
}

// configText writes settings as a file that applyConfigFile reads back.
func configText(settings map[string]string) ([]byte, error) {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		value := &yaml.Node{Kind: yaml.ScalarNode, Value: settings[name]}
		if yamlfile.IsNull(value) {
			value.Tag = "!!str"
		}
		mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, value)
	}
	text, err := yaml.Marshal(mapping)
	return append([]byte(configHeading), text...), err
}
