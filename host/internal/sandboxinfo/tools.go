package sandboxinfo

import "slices"

// tools returns the common tools that are on the sandbox's PATH.
func (s Source) tools() []ToolCategory {
	found := []ToolCategory{}
	for _, category := range commonTools() {
		category.Tools = slices.DeleteFunc(category.Tools, func(t Tool) bool { return s.Catalog.LookPath(t.Name) == "" })
		if len(category.Tools) > 0 {
			found = append(found, category)
		}
	}
	return found
}

func commonTools() []ToolCategory {
	return []ToolCategory{
		{"editors", []Tool{{"vim", "Text editor"}, {"nano", "Simple text editor"}}},
		{"files", []Tool{
			{"find", "Find files"}, {"fd", "Find files by name"}, {"tree", "Show a directory tree"},
			{"file", "Identify file types"}, {"rsync", "Copy directory trees"},
		}},
		{"archives", []Tool{
			{"tar", "Pack and unpack tar archives"}, {"zip", "Create zip archives"}, {"unzip", "Extract zip archives"},
			{"gzip", "Compress files"}, {"xz", "Compress files"}, {"zstd", "Compress files"},
		}},
		{"text", []Tool{
			{"grep", "Search text"}, {"rg", "Search directory trees"}, {"sed", "Edit streams"}, {"awk", "Process columns of text"},
			{"diff", "Compare files"}, {"patch", "Apply diffs"}, {"jq", "Query JSON"}, {"yq", "Query YAML"},
		}},
		{"network", []Tool{{"curl", "Make HTTP requests"}, {"wget", "Download files"}, {"ssh", "Connect to remote shells"}}},
		{"development", []Tool{
			{"git", "Version control"}, {"gh", "GitHub client"}, {"make", "Run builds"}, {"cmake", "Generate builds"},
			{"gcc", "C compiler"}, {"g++", "C++ compiler"}, {"clang", "C and C++ compiler"}, {"go", "Go toolchain"},
			{"cargo", "Rust toolchain"}, {"java", "Java runtime"}, {"ruby", "Ruby interpreter"}, {"perl", "Perl interpreter"},
		}},
		{"packages", []Tool{
			{"pip", "Install Python packages"}, {"uv", "Manage Python projects"}, {"npm", "Install Node.js packages"},
			{"pnpm", "Install Node.js packages"}, {"yarn", "Install Node.js packages"},
		}},
		{"data", []Tool{{"sqlite3", "SQLite shell"}, {"psql", "PostgreSQL client"}}},
		{"media", []Tool{
			{"ffmpeg", "Convert audio and video"}, {"magick", "Edit images"}, {"convert", "Convert images"},
			{"pandoc", "Convert documents"}, {"pdftotext", "Extract text from PDFs"},
		}},
		{"processes", []Tool{{"ps", "List processes"}, {"top", "Watch processes"}, {"lsof", "List open files"}, {"tmux", "Multiplex terminals"}}},
	}
}
