package questdb

import (
	"fmt"
	"strings"
	"testing"
)

const completeReply = `{"dataset":[[1,"a\n\"",null,""],[-2.5e3,true,[1.0,null],"é"]],"count":2}`

func formatReplyRows(reply string) (rows string, err error) {
	err = readReply(strings.NewReader(reply), func(row [][]byte) error {
		for _, text := range row {
			rows += fmt.Sprintf("%q%t ", text, text == nil)
		}
		return nil
	})
	return rows, err
}

func TestReadReply_CompleteAndTruncated(t *testing.T) {
	const expected = `"1"false "a\n\""false ""true ""false "-2.5e3"false "true"false "[1.0,null]"false "é"false `
	if actual, err := formatReplyRows(completeReply); actual != expected || err != nil {
		t.Errorf("rows are %s, error is %v", actual, err)
	}
	invalidReplies := []string{`{"dataset":[[1]],"error":"timeout"}`, `{"ddl":"OK"}`, "<html>"}
	for end := range len(completeReply) {
		invalidReplies = append(invalidReplies, completeReply[:end])
	}
	for _, reply := range invalidReplies {
		if _, err := formatReplyRows(reply); err == nil {
			t.Errorf("%s was accepted as a complete reply", reply)
		}
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add(completeReply)
	f.Fuzz(func(t *testing.T, reply string) {
		if _, err := formatReplyRows(reply); err == nil && !strings.Contains(reply, "}") {
			t.Errorf("%q was accepted as a complete reply", reply)
		}
	})
}
