"""Search files for a leaked secret."""


def find_files_containing(directory, token):
    return [file for file in directory.rglob("*") if file.is_file() and token.encode() in file.read_bytes()]
