# modules: sqlalchemy
from sqlalchemy import create_engine, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Ship(Base):
    __tablename__ = "ships"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


engine = create_engine("sqlite:///ships.db")
Base.metadata.create_all(engine)
with Session(engine) as session:
    session.add_all(Ship(name=name) for name in ["Asa", "Borg"])
    session.commit()
    print(session.scalar(select(func.max(Ship.name))))
engine.dispose()
