package config

import (
	"fmt"
	"reflect"
	"strings"
)

// CanReplace refuses a change that a running gateway could not act on.
func (c *Config) CanReplace(earlier *Config) error {
	var changed []string
	for _, key := range []struct {
		name string
		same bool
	}{
		{"listen.proxy", c.Listen.Proxy == earlier.Listen.Proxy},
		{"listen.admin", c.Listen.Admin == earlier.Listen.Admin},
		{"listen.dns", c.Listen.DNS == earlier.Listen.DNS},
		{"listen.http", c.Listen.HTTP == earlier.Listen.HTTP},
		{"listen.https", c.Listen.HTTPS == earlier.Listen.HTTPS},
		{"advertise", c.Advertise == earlier.Advertise},
		{"dns.answer", c.DNSAnswer == earlier.DNSAnswer},
		{"store", reflect.DeepEqual(c.Store, earlier.Store)},
		{"lease", c.Lease == earlier.Lease},
		{"keys_dir", c.keysDir == earlier.keysDir},
	} {
		if !key.same {
			changed = append(changed, key.name)
		}
	}
	if changed != nil {
		return fmt.Errorf("%s cannot change while the gateway runs; undo that, or restart it", strings.Join(changed, ", "))
	}
	return nil
}
