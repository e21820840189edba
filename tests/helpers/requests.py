"""What the user said in a request to Gemini."""


def said(request):
    """The user's texts in a request, in order."""
    users = (content for content in request.contents if content["role"] == "user")
    return [part["text"] for content in users for part in content["parts"] if "text" in part]


def echo(request):
    return f"re: {request.user_text}"
