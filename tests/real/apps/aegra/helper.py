"""An agent with no model. It keeps the conversation, and says how long that is."""

from langgraph.graph import MessagesState, StateGraph


def count(state):
    return {"messages": [("assistant", f"That makes {len(state['messages'])}.")]}


builder = StateGraph(MessagesState)
builder.add_node("count", count)
builder.set_entry_point("count")
graph = builder.compile()
