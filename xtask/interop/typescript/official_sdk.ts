// Sends each request with Anthropic's SDK, and prints the message that the SDK builds, or the
// class of the error that it throws.
//
// Usage: official_sdk.js BASE_URL KEY REQUEST_JSON...

import Anthropic from "@anthropic-ai/sdk";

async function send(client: Anthropic, request: Anthropic.MessageCreateParams): Promise<Anthropic.Message> {
  return request.stream ? client.messages.stream(request).finalMessage() : client.messages.create(request);
}

const [baseURL, apiKey, ...requests] = process.argv.slice(2);
const client = new Anthropic({ baseURL, apiKey });
for (const request of requests) {
  try {
    const message = await send(client, JSON.parse(request));
    // The SDK's own additions are null.
    console.log(JSON.stringify(message, (_, value: unknown) => value ?? undefined));
  } catch (error) {
    if (!(error instanceof Anthropic.APIError)) throw error;
    console.log(error.constructor.name);
  }
}
