package words

import (
	"fmt"
	"sort"
	"strings"
	"testing"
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
