package evidence

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

// fill gives every field a value or leaves it zero, also one that is added later.
func fill(v reflect.Value, random *rand.Rand) {
	switch {
	case random.IntN(4) == 0:
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(random.Int64N(1<<32), random.Int64N(1000)*1e5).UTC()))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), random)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case v.Kind() == reflect.Slice:
		length := random.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			fill(v.Index(i), random)
		}
	case v.Kind() == reflect.String:
		pieces := []string{"plain", "/a b", `"`, `\`, "<", ">", "&", "\n", "\x7f", "é", "\xff", "\u2028"}
		v.SetString("x" + pieces[random.IntN(len(pieces))])
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(random.Int64N(2000) - 1000)
	default:
		v.SetUint(random.Uint64N(8))
	}
}

func TestTheQuickEncodersAgreeWithEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		for _, record := range []interface{ JSON() []byte }{&Decision{}, &Execution{}} {
			fill(reflect.ValueOf(record).Elem(), random)
			if want, err := json.Marshal(record); err != nil || string(record.JSON()) != string(want) {
				t.Fatalf("got  %s\nwant %s (%v)", record.JSON(), want, err)
			}
		}
	}
}
