"""fedstudy from Python: what `import fedstudy` offers."""
