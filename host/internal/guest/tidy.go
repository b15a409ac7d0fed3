package guest

import (
	"runtime/debug"
	"sync"
	"time"
)

// tidyAfter lets the request that caused a load go first, and loads that come together share one collection.
const tidyAfter = time.Second

// collector is one for the program, as its heap is.
var collector = sync.OnceValue(func() *time.Timer { return time.AfterFunc(tidyAfter, debug.FreeOSMemory) })

// tidySoon gives the system back what starting a module, or closing one, has
// left. That is tens or hundreds of megabytes, which an idle server would keep.
func tidySoon() { collector().Reset(tidyAfter) }
