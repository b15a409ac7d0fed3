package splice

import (
	"bytes"
	"io"

	"github.com/sandhost/sandhost/host/internal/mask"
)

// Mask hides strings in the body. What processes write is masked as it enters their logs, so this is for the
// rest: the plugin's own text, logs that hold files, and strings that only come together here.
func (b *Body) Mask(masks *mask.Set) {
	if masks == nil || masks == b.masks {
		return
	}
	b.masks = masks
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

// maxMaskedRaw bounds the raw part that is masked here. A longer one has only the masks that were in force when it entered its log.
const maxMaskedRaw = 8 << 20

// copyRaw writes a part that is JSON already, or a binary body.
func (p part) copyRaw(out *stickyWriter, masks *mask.Set) {
	if masks == nil || p.To-p.From > maxMaskedRaw {
		p.copyBytes(out, true)
		return
	}
	var whole bytes.Buffer
	p.copyBytes(&whole, true)
	out.put(masks.JSON(whole.Bytes()))
}
