"""Sends each request with Anthropic's SDK, and prints the message that the SDK builds,
or the class of the error that it raises.

Usage: official_sdk.py BASE_URL KEY REQUEST_JSON...
"""

import json
import sys
from typing import Any

import anthropic
from anthropic.types import Message


def send(client: anthropic.Anthropic, request: dict[str, Any]) -> Message:
    if request.pop("stream"):
        with client.messages.stream(**request) as stream:
            return stream.get_final_message()
    message: Message = client.messages.create(**request)
    return message


def main(base_url: str, key: str, *requests: str) -> None:
    direct = anthropic.DefaultHttpxClient(trust_env=False)
    client = anthropic.Anthropic(base_url=base_url, api_key=key, http_client=direct)
    for request in requests:
        try:
            message = send(client, json.loads(request))
        except anthropic.APIError as error:
            print(type(error).__name__)
        else:
            print(message.to_json(indent=None, exclude_none=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
