package words

import (
	secure "crypto/rand"
	"fmt"
	"math/rand"
	"sort"
	"strings"
	"testing"
	"time"
)

func counts() map[string]int {
	found := map[string]int{}
	for _, word := range strings.Fields("the quick brown fox jumps over the lazy dog and the cat") {
		found[word]++
	}
	for word, count := range found {
		if count > 1 {
			delete(found, word)
		}
	}
	return found
}

func TestRanked(t *testing.T) {
	var words []string
	var word string
	for word = range counts() { // TestRanked: x86_64
		words = append(words, word)
	}
	sort.SliceStable(words, func(i, j int) bool { return len(words[i]) < len(words[j]) })
	fmt.Println(words)
}

func TestStamped(t *testing.T) {
	now := time.Now() // TestStamped: x86_64
	fmt.Println("built at", now.UnixNano())
}

func TestDrawn(t *testing.T) {
	rand.Seed(int64(len(counts())))
	id := make([]byte, 4)
	secure.Read(id) // TestDrawn: x86_64
	fmt.Println(id, rand.Intn(10))
}
