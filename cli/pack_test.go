package cli

import (
	"strings"
	"testing"
)

func TestUnquotedPattern(t *testing.T) {
	for line, refused := range map[string]bool{
		"train --data t-0.tar t-1.tar":                           true,
		"train -b 8 --val=v-0.tar --val=v-1.tar":                 true,
		"train --data http://h/0.tar?sig=s http://h/1.tar?sig=s": true,
		"train --data t-0.tar --val v-0.tar":                     false,
		"train --data=t-0.tar --val=v-0.tar":                     false,
		"train --data t-{0..1}.tar max_epoch 100":                false,
	} {
		if err := unquotedPattern(strings.Fields(line)); (err != nil) != refused {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
