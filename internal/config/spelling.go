package config

import "strings"

// maxWord is the longest word that is worth comparing with the real names.
const maxWord = 64

// fold returns a name as it is properly spelled.
func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

// didYouMean returns the end of a message, or "" if there is nothing to suggest.
func didYouMean(suggestion string) string {
	if suggestion == "" {
		return ""
	}

	return "; did you mean " + suggestion + "?"
}

// Nearest returns the candidate that word is most likely a mistyping of, or "".
func Nearest(word string, candidates []string) string {
	if len(word) > maxWord {
		return ""
	}

	word = fold(word)
	nearest := ""
	toBeat := len(word)/3 + 2
	for _, candidate := range candidates {
		edits := distance(word, fold(candidate))
		if edits < toBeat {
			nearest = candidate
			toBeat = edits
		}
	}

	return nearest
}

// distance counts the edits that turn a into b.
func distance(a, b string) int {
	// row[j] is the distance from what has been read of a to the first j bytes of b.
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}

	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			byReplacing := diagonal
			if a[i] != b[j] {
				byReplacing++
			}

			diagonal = row[j+1]
			row[j+1] = min(byReplacing, row[j]+1, row[j+1]+1)
		}
	}

	return row[len(b)]
}
