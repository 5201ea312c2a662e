package agent

import (
	"fmt"
	"strings"
	"testing"
)

func TestAFileAloneDoesNotChooseTheUsersOwnLogin(t *testing.T) {
	claude, err := bundled(t).Find("claude")
	if err != nil {
		t.Fatal(err)
	}
	const key, own = "{profile: anthropic}", "{profile: anthropic, with: {login: own}}"
	for _, c := range []struct{ grants, flag, want string }{
		{key, "", "own login: false"},
		{own, "own", "own login: true"},
		{own + ", " + key, "", "own login: false"},
		{own, "", "add --login own"},
		{own, "key", "has no entry"},
		{key, "own", "with the input login: own"},
	} {
		provider, _, err := claude.ProviderIn(Choice{Login: c.flag}, "mission.yaml", []byte("grants: ["+c.grants+"]"))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint("own login: ", provider.OwnLogin())
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s with --login %q: got %q, want %q", c.grants, c.flag, got, c.want)
		}
	}
}
