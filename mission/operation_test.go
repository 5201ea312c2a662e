package mission

import "testing"

func TestGrantsShareNoDetails(t *testing.T) {
	(&Grant{}).Details().Named = true
	if details := (&Grant{}).Details(); details.Named || details.TokenBudget != Unlimited {
		t.Errorf("another grant has %+v", details)
	}
}
