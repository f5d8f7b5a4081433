"""What OpenAI's two routes share."""

import base64
import json
import re
from typing import ClassVar

import openai

import bethink
from loopback import Response
from services.base import KEY, Service
from services.script import Refused, require
from services.shapes import subschemas


class OpenAI(Service):
    model, provider = "gpt-5", "openai"
    option: ClassVar = {"temperature": 0.2}

    @property
    def url(self):
        return f"{self.host}/v1"

    def connect(self, **settings):
        reach = {} if "client" in settings else {"base_url": self.url, "api_key": KEY}
        return bethink.OpenAIModel(self.model, api=self.api, **reach | settings)

    def client(self, headers):
        return openai.AsyncOpenAI(base_url=self.url, api_key=KEY, default_headers=headers)

    def error(self, kind, message="", tokens=0, wait=0):
        status, code, param, words = {
            "invalid": (400, None, None, message),
            "key": (401, "invalid_api_key", None, message),
            "option": (400, "unsupported_parameter", "temperature", _UNSUPPORTED),
            "image": (400, None, None, self.no_images),
            "overflow": (400, "context_length_exceeded", None, self.too_long(tokens)),
            "busy": (429, "rate_limit_exceeded", None, "Rate limit reached for requests."),
            "quota": (429, "insufficient_quota", None, "You exceeded your current quota."),
        }[kind]
        headers = {"retry-after-ms": int(wait * 1000)} if wait else {}
        return Response(status, error_body(words, param, code, status), headers)


_NOT_AT_ROOT = {"oneOf", "anyOf", "allOf", "enum", "const", "not"}
_UNSUPPORTED = "Unsupported parameter: 'temperature' is not supported with this model."


def error_body(message, param, code=None, status=400):
    type = code if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": type, "param": param, "code": code}}


def schemas_of(functions):
    for function in functions:
        require(re.fullmatch(r"[\w-]{1,64}", function["name"], re.A), "a tool's name is invalid")
        schema = function["parameters"]
        require(schema.get("type") == "object", "a tool's parameters must be an object")
        require(not _NOT_AT_ROOT & schema.keys(), f"schema must not have {_NOT_AT_ROOT} at the top")
        require("properties" in schema, "object schema missing properties")
        arrays = (one for one in subschemas(schema) if one.get("type") == "array")
        require(all("items" in one for one in arrays), "array schema missing items")
        is_closed = schema.get("additionalProperties") is False
        is_strict = is_closed and set(schema.get("required", ())) == set(schema["properties"])
        require(is_strict or not function.get("strict"), "the schema is not fit for strict mode")
    return {function["name"]: function["parameters"] for function in functions}


def call_of(id, function, longest_id):
    require(0 < len(id) <= longest_id, f"the call id {id!r} has a bad length")
    require(re.fullmatch(r"[\w-]{1,64}", function["name"], re.A), "a call's name is invalid")
    try:
        return id, function["name"], json.loads(function["arguments"])
    except ValueError:
        raise Refused("a call's arguments are not JSON") from None


def text_and_images(content):
    if not isinstance(content, list):
        return {"text": content or ""}
    urls = [part["image_url"] for part in content if "image_url" in part]
    urls = [url["url"] if isinstance(url, dict) else url for url in urls]
    require(all(re.match(r"data:image/\w+;base64,", url) for url in urls), "invalid image URL")
    images = [base64.b64decode(url.partition(",")[2], validate=True) for url in urls]
    files = [part.get("file", part) for part in content if part["type"].endswith("file")]
    require(all(one.get("filename") for one in files), "a file needs a filename")
    encoded = [one["file_data"].partition("data:application/pdf;base64,")[2] for one in files]
    text = "".join(part.get("text", "") for part in content)
    return {"text": text, "images": images, "pdfs": [*map(base64.b64decode, encoded)]}
