"""Writes the files here with their producers' own libraries. Nothing leaves the process.

Each has one conversation of two turns: a refund of 20, and then one of 500. Written with
opentelemetry-sdk 1.46.2, opentelemetry-exporter-zipkin-json 1.45.1, openai-agents 0.30.0,
openinference-instrumentation-openai-agents 2.6.0 and langfuse 5.4.0. Langfuse's server is what
makes observations, so those are its SDK's spans, put into its API's model.
"""

import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import agents
import langfuse
from agents.testing import ScriptedModel, assistant_message, function_call
from langfuse.api import ObservationV2
from openinference.instrumentation import using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.exporter.zipkin.json.v2 import JsonV2Encoder
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

AMOUNTS = (20, 500)


def save(name, text):
    Path(__file__).with_name(f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def console(memory):
    return "".join(map(ConsoleSpanExporter().formatter, memory.get_finished_spans()))


def tracing():
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(memory := InMemorySpanExporter()))
    return provider, memory


def refund(amount: int) -> dict:
    return {"refunded": amount}


def with_opentelemetry():
    provider, memory = tracing()
    span = provider.get_tracer("shop").start_as_current_span
    turn = {"gen_ai.agent.name": "Billing", "gen_ai.conversation.id": "chat-1"}
    for amount in AMOUNTS:
        call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
        call["gen_ai.tool.call.arguments"] = json.dumps({"amount": amount})
        with span("invoke_agent", attributes=turn), span("execute_tool refund") as tool:
            tool.set_attributes(call | {"gen_ai.tool.call.result": json.dumps(refund(amount))})
            tool.add_event("paid", {"cents": amount * 100})
    save("console.json", console(memory))
    save("zipkin.json", JsonV2Encoder(4096).serialize(memory.get_finished_spans(), Endpoint))


class Endpoint:
    service_name, ipv4, ipv6, port = "shop", None, None, None


class Lines(list):
    def on_trace_start(self, item):
        self.append(json.dumps(item.export()) + "\n")

    on_span_end = on_trace_start
    on_span_start = on_trace_end = shutdown = force_flush = lambda *_: None


def with_agents():
    provider, memory = tracing()
    agents.set_trace_processors([lines := Lines()])
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=False)
    for amount in AMOUNTS:
        steps = [function_call("refund", {"amount": amount}, call_id="c2"), assistant_message("Ok")]
        model = ScriptedModel([[step] for step in steps])
        billing = agents.Agent("Billing", model=model, tools=[agents.function_tool(refund)])
        model = ScriptedModel([[function_call("transfer_to_billing", {}, call_id="c1")]])
        triage = agents.Agent("Triage", model=model, handoffs=[billing])
        config = agents.RunConfig(group_id="chat-1")
        with using_session("chat-1"):
            agents.Runner.run_sync(triage, "Refund me.", run_config=config)
    save("agents.jsonl", "".join(lines))
    save("openinference.json", console(memory))


def with_langfuse():
    provider, memory = tracing()[0], InMemorySpanExporter()
    keys = {"public_key": "none", "secret_key": "none"}
    client = langfuse.Langfuse(**keys, tracer_provider=provider, span_exporter=memory)
    for amount in AMOUNTS:
        with (
            langfuse.propagate_attributes(session_id="chat-1"),
            client.start_as_current_observation(name="Billing", as_type="agent"),
        ):
            langfuse.observe(as_type="tool")(refund)(amount=amount)
    client.flush()
    save("langfuse-sdk.json", console(memory))
    rows = [
        ObservationV2(
            id=f"{span.context.span_id:016x}",
            trace_id=f"{span.context.trace_id:032x}",
            parent_observation_id=span.parent and f"{span.parent.span_id:016x}",
            project_id="shop",
            type=span.attributes["langfuse.observation.type"].upper(),
            name=span.name,
            session_id=span.attributes["session.id"],
            start_time=datetime.fromtimestamp(span.start_time / 1e9, UTC),
            end_time=datetime.fromtimestamp(span.end_time / 1e9, UTC),
            input=span.attributes.get("langfuse.observation.input"),
            output=span.attributes.get("langfuse.observation.output"),
        ).json()
        for span in memory.get_finished_spans()
    ]
    save("langfuse.json", f'{{"data": [{", ".join(rows)}], "meta": {{}}}}')


if __name__ == "__main__":
    with_opentelemetry()
    with_agents()
    with_langfuse()
