package splice

import (
	"io"

	"github.com/sandhost/sandhost/host/internal/mask"
)

// Mask hides strings in the body. What processes write is masked as it enters their logs, so this is for the
// rest: the plugin's own text, logs that hold files, and strings that only come together here.
func (b *Body) Mask(masks *mask.Set) {
	if masks == nil {
		return
	}
	for i := range b.values {
		v := &b.values[i]
		v.before, v.masks = masks.JSON(v.before), masks
	}
	b.rest = masks.JSON(b.rest)
}

// masked returns w behind the value's masks. The caller must flush.
func (v value) masked(w io.Writer) (_ io.Writer, flush func()) {
	if v.masks == nil {
		return w, func() {}
	}
	hiding := &mask.Writer{To: w, Set: func() *mask.Set { return v.masks }}
	return hiding, func() { _ = hiding.Flush() } // w keeps the error
}
