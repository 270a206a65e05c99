"""A graph with no model: it answers with all that was said in its thread."""

from langgraph.graph import START, MessagesState, StateGraph


def answer(state: MessagesState):
    said = [message.content for message in state["messages"] if message.type == "human"]
    return {"messages": [("ai", f"You said: {' '.join(said)}")]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
