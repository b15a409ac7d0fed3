package pdk

// StreamOutput is text that code has printed, as one of the outputs of an [abi.CodeResult].
type StreamOutput struct {
	// Type is "stream", and Name "stdout" or "stderr".
	Type string `json:"output_type"`
	Name string `json:"name"`
	Text Text   `json:"text"`
}

// StreamOutputs returns an output for each of the two texts that is not empty.
func StreamOutputs(stdout, stderr Text) []StreamOutput {
	outputs := []StreamOutput{}
	if !stdout.Empty() {
		outputs = append(outputs, StreamOutput{"stream", "stdout", stdout})
	}
	if !stderr.Empty() {
		outputs = append(outputs, StreamOutput{"stream", "stderr", stderr})
	}
	return outputs
}
