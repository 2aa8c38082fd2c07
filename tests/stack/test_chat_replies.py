"""`Chat.reply` with transformers' own `generate`."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import fastbpe_nb


def test_a_model_that_learns_the_masked_ids_gives_the_answer_and_stops():
    tokenizer = fastbpe_nb.train(texts=["red fox"], merges=0, chat_template="chatml")
    chat, question = fastbpe_nb.Chat(tokenizer), [{"role": "user", "content": "Hi"}]
    encoded = chat.encode([*question, {"role": "assistant", "content": "fox"}])
    ids = torch.tensor([encoded.ids])
    labels = ids.masked_fill(torch.tensor([encoded.assistant_mask]) == 0, -100)
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=tokenizer.vocab_size, n_embd=32, n_layer=1, n_head=2)).eval()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(50):
        model(ids, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    reply = chat.reply(question, lambda prompt: model.generate(torch.tensor([prompt]), max_new_tokens=8)[0])
    assert (reply.content, reply.finished) == ("fox", True)
