// This file keeps tools/ out of the main module: js/node_modules holds Go files,
// which ./... would otherwise build, test and lint.
module github.com/sandhost/sandhost/tools

go 1.26.0
