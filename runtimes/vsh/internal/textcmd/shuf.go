package textcmd

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
)

func shufTool() tool {
	return tool{name: "shuf", flags: "e|echo i|input-range= n|head-count= o|output= r|repeat random-source= zero-terminated|z", run: shuf, help: `[OPTION]... [FILE]
Print the lines of a file in a random order.
  -e, --echo               the operands are the lines
  -i, --input-range=LO-HI  these numbers are the lines
  -n, --head-count=N       print at most N
  -r, --repeat             a line may come again
  -o, --output=FILE        write to FILE
      --random-source=FILE the same file gives the same order
  -z, --zero-terminated    lines end in NUL
`}
}

// population returns how many lines shuf chooses among, and a function that prints one.
func (j *job) population() (size int, show func(i int), err error) {
	if bounds, given := j.Value("i"); given {
		low, rest := leadingNumber(bounds)
		high, rest := leadingNumber(strings.TrimPrefix(rest, "-"))
		if low < 0 || high < 0 || high < low-1 || high == huge || rest != "" {
			return 0, nil, fmt.Errorf("invalid input range: ‘%s’", bounds)
		}
		return high - low + 1, func(i int) { j.out.number(int64(low+i), 0) }, j.atMostOperands(0)
	}
	if j.Has("e") {
		return len(j.Operands), func(i int) { j.out.text(j.Operands[i]) }, nil
	}
	if err := j.atMostOperands(1); err != nil {
		return 0, nil, err
	}
	text, err := j.ReadFile(j.names()[0])
	if err != nil {
		return 0, nil, err
	}
	if len(text) > 0 && text[len(text)-1] != j.eol {
		text = append(text, j.eol)
	}
	lines, err := (&sorter{job: j}).split(text)
	return len(lines), func(i int) { j.out.put(lines[i].of(text)) }, err
}

func (j *job) randomSource() (*rand.Rand, error) {
	name, given := j.Value("random-source")
	if !given {
		return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), nil
	}
	in, err := j.open(name)
	if err != nil {
		return nil, err
	}
	defer in.close()
	seed, err := io.ReadAll(io.LimitReader(in, 4<<10))
	return rand.New(rand.NewChaCha8(sha256.Sum256(seed))), err
}

func shuf(j *job) (err error) {
	count, err1 := j.intOr("n", huge, 0, "line count")
	random, err2 := j.randomSource()
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	size, show, err := j.population()
	if err != nil {
		return err
	}
	draw, err := j.drawer(random, size, &count)
	if err != nil {
		return err
	}
	if name, given := j.Value("o"); given {
		finish, failure := j.redirect(name)
		if failure != nil {
			return failure
		}
		defer func() { err = finish(err) }()
	}
	for n := 0; n < count && j.out.err == nil; n++ {
		show(draw(n))
		j.out.char(j.eol)
	}
	return nil
}

// drawer returns a function that makes the nth choice, and lowers count to how many there are.
func (j *job) drawer(random *rand.Rand, size int, count *int) (func(n int) int, error) {
	if j.Has("r") {
		if size == 0 && *count > 0 {
			return nil, errors.New("no lines to repeat")
		}
		return func(int) int { return random.IntN(size) }, nil
	}
	if *count = min(*count, size); *count > size/8 {
		if err := j.Reserve(int64(min(size, huge/8)) * 8); err != nil {
			return nil, err
		}
		order := random.Perm(size)
		return func(n int) int { return order[n] }, nil
	}
	// A few of very many: only the places that were swapped are held.
	moved := map[int]int{}
	return func(n int) int {
		other := n + random.IntN(size-n)
		chosen := other + moved[other]
		moved[other] = n + moved[n] - other
		return chosen
	}, j.Reserve(int64(min(*count, huge/48)) * 48)
}
