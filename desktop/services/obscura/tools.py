"""Obscura's known tools and their titles. All are read-only."""

MCP_PATH = "/api/v1/mcp"
OBSCURA_TOOLS = {
    "search_documents": "Search documents",
    "list_folders": "List folders",
    "list_documents": "List a folder's documents",
    "get_document": "Get a document's details",
    "read_document": "Read a document",
    "semantic_search": "Search by meaning",
}
